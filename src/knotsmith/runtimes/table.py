"""A finished table: its entries, its measured error and its files."""

import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from knotsmith.core.arrays import Floats
from knotsmith.core.bound import figure_beside
from knotsmith.core.comments import comment
from knotsmith.core.errors import InputError, require_integer
from knotsmith.core.files import StrPath, write_folder
from knotsmith.core.names import check_identifier
from knotsmith.core.stored import reading, require_fields, to_json
from knotsmith.emit.templates import render
from knotsmith.runtimes.interpolation import LEAST, MOST
from knotsmith.runtimes.lookup import TableOperator

FORMAT_VERSION = 1

_KIND = "runtime table"


@dataclass(frozen=True)
class Errors:
    """From the exact value clipped to the output range, in steps of the output, over the codes in the domain."""

    max_error_ulp: float
    worst_x: float
    rms_error_ulp: float
    checked: int
    saturated: int  # codes whose exact value is more than 1 ULP outside the output range


@dataclass(frozen=True, eq=False, repr=False)
class RuntimeTable:
    """Made by `knotsmith.runtime_table`, or by `RuntimeTable.load`. `entries` has the runtime's order and type."""

    target: str
    name: str
    lookup: TableOperator
    entries: NDArray[np.integer]
    errors: Errors

    def __post_init__(self) -> None:
        check_identifier(self.name)
        entries = self.entries.astype(self.lookup.dtype)
        rises = np.diff(self.entries)
        if not np.array_equal(entries, self.entries) or entries.shape != (self.lookup.size,):
            raise ValueError(f"the entries are not {self.lookup.size} of {self.lookup.dtype}")
        if rises.min() < LEAST or rises.max() > MOST:
            raise ValueError("the difference of two neighbouring entries does not fit int16")
        entries.flags.writeable = False
        object.__setattr__(self, "entries", entries)

    @property
    def max_error_ulp(self) -> float:
        return self.errors.max_error_ulp

    def evaluate(self, codes: ArrayLike) -> NDArray[np.int64]:
        """What the runtime gives for input codes, bit for bit. `lookup.result` is its format."""
        return self.lookup.run(self.entries.astype(np.int64), self.lookup.input.as_codes(codes))

    def __call__(self, x: ArrayLike) -> Floats:
        """Real values in and out. Inputs saturate, and round to the nearest code."""
        return self.lookup.result.decode(self.evaluate(self.lookup.input.encode(x)))

    def summary(self) -> str:
        return "\n".join(self.header())

    def __str__(self) -> str:
        return self.summary()

    def header(self) -> list[str]:
        """The opening comment of each source file."""
        errors, lookup = self.errors, self.lookup
        unchecked = (1 << lookup.input.bits) - errors.checked
        worst = figure_beside(errors.max_error_ulp, 0.5, 1)
        lines = [
            f"{self.target}: {lookup}, {lookup.size} entries, worst error {worst} ULP at "
            f"x = {errors.worst_x:.9g}, all {errors.checked:,} inputs{' in the domain' * bool(unchecked)} checked",
            f"input:  {lookup.dtype}, scale {lookup.input.scale!r}, zero point {lookup.input.zero_point}",
            f"output: {lookup.dtype}, scale {lookup.output.scale!r}, zero point {lookup.output.zero_point}",
        ]
        if lookup.is_wide:
            lines.append("The result is an int32: the output code times 128, not rounded.")
        if errors.saturated:
            lines.append(f"The output saturates on {errors.saturated:,} inputs; errors are from the clipped value.")
        if unchecked:
            lines.append(f"The {unchecked:,} inputs outside the domain may give any output.")
        return lines

    def fields(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "name": self.name,
            "dtype": self.lookup.dtype,
            **asdict(self.lookup),
            **asdict(self.errors),
            "entries": self.entries.tolist(),
        }

    def to_json(self) -> str:
        return to_json(_KIND, FORMAT_VERSION, self.fields())

    def to_c(self) -> str:
        """A header that stands alone: the array `NAME_table`, and the runtime's lookup as `NAME_lookup`."""
        return self._render("table.h")

    def to_mlir(self, shape: Sequence[int] | None = None) -> str:
        """A TOSA graph that applies the table to a tensor, by default a vector with room for every code."""
        if self.lookup.runtime != "tosa":
            raise InputError(f"Only TOSA tables have a graph with a shape, and this is {self.lookup}. Choose tosa.")
        sizes = [1 << self.lookup.input.bits] if shape is None else shape
        return self._render("table.mlir", shape="".join(f"{require_integer('shape', n, 1, 2**31 - 1)}x" for n in sizes))

    def _render(self, template: str, **extra: object) -> str:
        words = [f"{entry:{6 if self.lookup.interpolates else 4}d}" for entry in self.entries.tolist()]
        rows = ",\n".join("    " + ", ".join(words[start : start + 8]) for start in range(0, len(words), 8))
        header = [comment("//", line) for line in self.header()]
        fields = {"header": header, "name": self.name, "lookup": self.lookup, "rows": rows, **extra}
        return render(template, fields, "knotsmith.runtimes")

    def files(self, shape: Sequence[int] | None = None) -> dict[str, str | bytes]:
        """What `write` writes, by file name."""
        array = io.BytesIO()
        np.save(array, self.entries)
        files: dict[str, str | bytes] = {"h": self.to_c(), "npy": array.getvalue()}
        files["json"] = self.to_json()
        if self.lookup.runtime == "tosa" or shape is not None:
            files["mlir"] = self.to_mlir(shape)
        return {f"{self.name}_table.{suffix}": content for suffix, content in files.items()}

    def write(self, folder: StrPath, *, shape: Sequence[int] | None = None, overwrite: bool = False) -> Path:
        """Write `NAME_table` as .h, .npy and .json, and for TOSA as .mlir: all of them, or none."""
        return write_folder(folder, self.files(shape), owner=f"{self.name} table", overwrite=overwrite)

    @classmethod
    def load(cls, path: StrPath) -> "RuntimeTable":
        """Open a `NAME_table.json`."""
        with reading(path, _KIND, FORMAT_VERSION) as fields:
            require_fields([fields["input"], fields["output"]], "signed", "scale", "zero_point")
            target, entries = msgspec.convert([fields["target"], fields["entries"]], tuple[str, list[int]])
            # Not strict, since `rescale` may have been saved as it was given, such as 1.
            lookup = msgspec.convert(fields, TableOperator, strict=False)
            return cls(target, fields["name"], lookup, np.array(entries), msgspec.convert(fields, Errors))

    def __repr__(self) -> str:
        return f"<RuntimeTable {self.header()[0]}>"
