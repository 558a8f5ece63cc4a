"""What every compiled result can do, and how it lies in a folder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import msgspec
from numpy.typing import ArrayLike

from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath, require_room, write_folder
from knotsmith.hardware.hardware import Hardware
from knotsmith.tools import Synthesis, Verification

# The first design in a folder has these names. Any other puts its own name and a dot in front.
SAVED, REPORT = "design.json", "report.html"


class HardwareDesign(ABC):
    """A compiled function, bank or network. It gives its `Hardware`, its JSON and its report, and gets the rest."""

    @property
    @abstractmethod
    def hardware(self) -> Hardware: ...

    @abstractmethod
    def to_json(self) -> str:
        """What design.json holds."""

    @abstractmethod
    def page(self, command: str, verification: Verification | None, synthesis: Synthesis | None) -> str:
        """What report.html holds."""

    def sources(self) -> dict[str, str]:
        """The Verilog, VHDL and C, by file name."""
        return self.hardware.sources()

    def files(self) -> dict[str, str]:
        """What `write` writes beside the report, by file name."""
        return self.hardware.files() | {SAVED: self.to_json()}

    def verify(self, codes: ArrayLike | None = None, *, simulators: str | Sequence[str] | None = None) -> Verification:
        """Check the sources with each of Icarus, Verilator, GHDL and a C compiler that is installed.

        Without `codes`, a function is run on every input code, and a network on real, extreme and random rows.
        """
        return self.hardware.verify(codes, simulators=simulators)

    def synthesize(
        self, *, families: str | Sequence[str] | None = None, hard_blocks: bool | None = None, timing: bool = True
    ) -> Synthesis:
        """Cell counts from Yosys, and the clock rate from nextpnr.

        Args:
            families: any of "ice40", "xilinx" and "gates". By default all, or for a network its own device's.
            hard_blocks: whether to use block RAM and DSPs; by default only for the device "blocks".
            timing: False skips nextpnr.
        """
        return self.hardware.synthesize(families=families, hard_blocks=hard_blocks, timing=timing)

    def write(
        self,
        folder: StrPath,
        *,
        overwrite: bool = False,
        command: str = "",
        verification: Verification | None = None,
        synthesis: Synthesis | None = None,
    ) -> Path:
        """Write sources, test benches, design.json and report.html, which shows the last three arguments."""
        name = self.hardware.name
        files = self.files() | {REPORT: self.page(command, verification, synthesis)}
        second_names = {file: f"{name}.{file}" for file in (SAVED, REPORT)}
        return write_folder(folder, files, owner=self._owner, overwrite=overwrite, second_names=second_names)

    def require_room(self, folder: StrPath, *, overwrite: bool = False) -> None:
        """Refuse a folder whose sources are in the way before minutes of checks, and not after them."""
        require_room(folder, self.sources(), owner=self._owner, overwrite=overwrite)

    @property
    def _owner(self) -> str:
        return f"design {self.hardware.name}"

    def report_in(self, folder: StrPath) -> Path:
        """Where `write` has put the report."""
        own = Path(folder, f"{self.hardware.name}.{REPORT}")
        return own if own.exists() else Path(folder, REPORT)


def design_file(path: StrPath, name: str | None = None) -> Path:
    """The JSON file that a path stands for: itself, or a folder's only design, or the folder's design of this name."""
    path = Path(path)
    found = [*path.glob(SAVED), *sorted(path.glob(f"*.{SAVED}"))] if path.is_dir() else [path]
    if not found:
        return path / SAVED  # whose reader says that it is missing
    if name is None and len(found) == 1:
        return found[0]
    by_name = {_saved_name(file): file for file in found}
    if name not in by_name:
        problem = "several designs" if name is None else f"no design named {name!r}"
        raise InputError(f"{path} holds {problem}. Give name= one of: {', '.join(by_name)}.")
    return by_name[name]


class _Named(msgspec.Struct):
    name: str


def _saved_name(file: Path) -> str:
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Named).name
    except (OSError, msgspec.DecodeError):
        return f"({file.name}, which cannot be read)"
