"""A curve that can describe, save, export and plot itself."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np

from knotsmith import report
from knotsmith.core.bound import ErrorBound
from knotsmith.core.errors import InputError, require_choice
from knotsmith.core.files import StrPath, write_file, write_folder
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.core.stored import reading, to_json
from knotsmith.core.target import Target
from knotsmith.fitting import export
from knotsmith.fitting.pictures import draw
from knotsmith.functions import Formula, as_target

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from scipy.interpolate import PPoly

FORMAT_VERSION = 1
SUFFIXES = (".json", ".csv", ".c", ".svg", ".png", ".html")


@dataclass(frozen=True)
class FitAccuracy:
    """How a fit stands to its target."""

    # Whether `atol` and `rtol` hold by proof on the whole domain, or only at the points tried.
    status: Literal["proved", "sampled"]
    objective: str  # "fewest" segments, or the least "max" or "l2" error
    optimal: bool
    continuous: bool
    atol: float
    rtol: float
    max_error: float
    worst_x: float
    # The worst error as a share of the tolerance that was asked for, if one was.
    tolerance_used: float | None
    rms_error: float | None
    # For samples: what they were taken to mean between their rows, and how far the other reading lies from that.
    interpolation: str | None = None
    note: str | None = None

    def __str__(self) -> str:
        claim, fallback = {
            "fewest": ("the fewest possible", "the fewest found"),
            "max": ("the least worst error, to within 1%", "the least worst error found"),
            "l2": ("no error but rounding", "the least squared error found"),
        }[self.objective]
        shape = "continuous" if self.continuous else "jumps allowed"
        lines = [
            f"{shape}; {claim if self.optimal else fallback}",
            f"{self.status}: error within {ErrorBound(self.atol, self.rtol) if self.atol or self.rtol else 0}",
            f"worst error {self.max_error:.4g} at x = {self.worst_x:.9g}",
        ]
        lines[2] += "" if self.tolerance_used is None else f"; uses {self.tolerance_used:.1%} of the tolerance"
        lines[2] += "" if self.rms_error is None else f"; RMS error {self.rms_error:.4g}"
        return "\n".join([*lines, self.note] if self.note else lines)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(PiecewisePolynomial):
    """What `fit` and `load` return. `accuracy` is None for a curve that approximates nothing, such as a learned one."""

    name: str = "curve"
    accuracy: FitAccuracy | None = None
    target: Target | None = field(default=None, compare=False)

    @classmethod
    def of(cls, curve: PiecewisePolynomial, name: str = "curve") -> "Fit":
        """Any piecewise polynomial, with the means to save and plot it."""
        return cls(curve.breakpoints, curve.coefficients, curve.tails, name)

    @property
    def status(self) -> str:
        return self._measured.status

    @property
    def proved(self) -> bool:
        return self.accuracy is not None and self.accuracy.status == "proved"

    @property
    def max_error(self) -> float:
        return self._measured.max_error

    @property
    def worst_x(self) -> float:
        return self._measured.worst_x

    @property
    def _measured(self) -> FitAccuracy:
        if self.accuracy is None:
            raise AttributeError(f"{self.name} is not a fit of anything, so it has no error.")
        return self.accuracy

    def summary(self) -> str:
        low, high = self.domain
        head = f"{self.name} on [{low:.12g}, {high:.12g}]: {len(self):,} segment{'s' * (len(self) > 1)}"
        return f"{head} of degree {self.degree}" + (f", {self.accuracy}" if self.accuracy else "")

    def table(self, limit: int | None = None) -> str:
        """The segments as text; with a limit, only the first and the last of them."""
        return export.text_table(self, limit)

    def __str__(self) -> str:
        return f"{self.summary()}\n\n{self.table(200)}"

    def __repr__(self) -> str:
        return f"<Fit {'; '.join(self.summary().splitlines())}>"

    def _repr_svg_(self) -> str:
        return report.to_svg(self.plot())

    def fields(self) -> dict[str, Any]:
        """What the JSON file holds."""
        return {
            "name": self.name,
            "formula": self.target.name if isinstance(self.target, Formula) else None,
            "segments": len(self),
            "degree": self.degree,
            **(asdict(self.accuracy) if self.accuracy else {}),
            "breakpoints": self.breakpoints.tolist(),
            "coefficients": self.coefficients.tolist(),
            "tails": [tail.tolist() if np.isfinite(tail).all() else None for tail in self.tails],
        }

    def to_json(self) -> str:
        return to_json("curve", FORMAT_VERSION, self.fields())

    def to_csv(self) -> str:
        return export.csv_text(*export.rows(self))

    def to_ppoly(self) -> "PPoly":
        return export.ppoly(self)

    def to_c(self, name: str | None = None, *, c_type: str = "double") -> str:
        """A C function of `double` or `float`. The default name is the target's, followed by `_fit`."""
        return export.c_function(self, name or export.c_name(self.name), c_type, self.summary())

    def plot(self) -> "Figure":
        """The curve; and if its target is at hand, that too, above the error in its tolerance band."""
        accuracy = self.accuracy
        return draw(self, self.name, self.target, (accuracy.atol, accuracy.rtol) if accuracy else (0, 0))

    def to_html(self) -> str:
        head, *rest = self.summary().splitlines()
        sections = [
            report.Section("Curve", [report.Picture(report.to_svg(self.plot())), *rest[1:]]),
            report.Section("Segments", [report.Table(*export.rows(self), export.LEGEND)]),
        ]
        tiles = {"segments": len(self)} | ({"worst error": self.max_error} if self.accuracy else {})
        verdict = ". ".join([head, *(line.capitalize() for line in rest[:1])]) + "."
        return report.page(self.name, verdict, sections, headline=tiles)

    def files(self, name: str | None = None, *, c_type: str = "double") -> dict[str, str | bytes]:
        """What `write` puts in a folder, by file name."""
        name = name or export.c_name(self.name)
        return {name + suffix: self._render(suffix, name, c_type) for suffix in SUFFIXES if suffix != ".png"}

    def save(self, path: StrPath, *, overwrite: bool = False) -> Path:
        """Write .json (which `load` reads), .csv, .c, .svg, .png or .html, by the path's suffix."""
        return write_file(path, self._render(Path(path).suffix.lower()), overwrite=overwrite)

    def write(
        self, path: StrPath, *, name: str | None = None, c_type: str = "double", overwrite: bool = False
    ) -> list[Path]:
        """As `save`, with options for C. A path without a suffix is a folder, which gets one file of each kind."""
        path, name = Path(path), name or export.c_name(self.name)
        if path.suffix and not path.is_dir():
            return [write_file(path, self._render(path.suffix.lower(), name, c_type), overwrite=overwrite)]
        files = self.files(name, c_type=c_type)
        write_folder(path, files, owner=f"fit {name}", overwrite=overwrite)
        return [path / file for file in files]

    def _render(self, suffix: str, name: str | None = None, c_type: str = "double") -> str | bytes:
        require_choice("kind of file", suffix, SUFFIXES)
        if suffix in (".svg", ".png"):
            return (report.to_svg if suffix == ".svg" else report.to_png)(self.plot())
        return self.to_c(name, c_type=c_type) if suffix == ".c" else getattr(self, f"to_{suffix[1:]}")()

    @classmethod
    def load(cls, path: StrPath) -> "Fit":
        """Read a curve that was saved as JSON."""
        with reading(path, "curve", FORMAT_VERSION) as fields:
            saved = msgspec.convert(fields, _Saved)
            accuracy = msgspec.convert(fields, FitAccuracy, strict=False) if "status" in fields else None
            tails = [[np.nan] * len(saved.coefficients[0]) if tail is None else tail for tail in saved.tails]
            try:
                curve = cls(
                    np.array(saved.breakpoints), np.array(saved.coefficients), np.array(tails), saved.name, accuracy
                )
                curve.summary()  # Meets a negative tolerance while the error can still name the file.
            except InputError as error:
                raise ValueError(error) from error
        return replace(curve, target=_saved_target(curve, saved.formula))


class _Saved(msgspec.Struct):
    name: str
    formula: str | None
    breakpoints: list[float]
    coefficients: list[list[float]]
    tails: tuple[list[float] | None, list[float] | None]


def _saved_target(curve: Fit, formula: str | None) -> Target | None:
    """The function to plot the curve against, unless the formula meant another when it was saved, as clip(x, 0) did."""
    if not formula or curve.accuracy is None:
        return None
    try:
        target = as_target(formula)
    except InputError:
        return None
    x = curve.breakpoints[:-1, None] + np.diff(curve.breakpoints)[:, None] * [0.1, 0.5, 0.9]
    with np.errstate(all="ignore"):
        allowed = 2 * curve.max_error + 1e-9 * np.abs(curve(x)) + target.rounding_error(x)
        return None if (np.abs(curve(x) - target(x)) > allowed).any() else target
