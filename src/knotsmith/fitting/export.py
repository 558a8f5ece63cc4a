"""A piecewise polynomial as a table, a SciPy object or a C function."""

from typing import TYPE_CHECKING, Any

import numpy as np

from knotsmith.core.comments import comment
from knotsmith.core.errors import InputError, require_choice
from knotsmith.core.files import STAMP
from knotsmith.core.names import check_name, default_name
from knotsmith.core.piecewise import PiecewisePolynomial, shifted

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

LEGEND = "From start to end the value is c0 + c1*t + ..., where t = x - origin."


def rows(curve: PiecewisePolynomial) -> tuple[list[str], list[list[float]]]:
    """A header, and a row for each piece that is defined. A tail starts or ends at infinity."""
    origins, coefficients = curve.pieces
    edges = np.r_[-np.inf, curve.breakpoints, np.inf]
    table = np.c_[edges[:-1], edges[1:], origins, coefficients] + 0.0
    header = ["start", "end", "origin", *(f"c{k}" for k in range(curve.degree + 1))]
    return header, table[np.isfinite(coefficients).all(axis=1)].tolist()


def text_table(curve: PiecewisePolynomial, limit: int | None) -> str:
    header, body = rows(curve)
    places = 7 + max(0, round(np.log10(np.abs(curve.breakpoints).max() / np.ptp(curve.breakpoints))))
    hidden = max(len(body) - limit, 0) if limit else 0
    half = (len(body) - hidden) // 2
    shown = body[:half] + body[half + hidden :]
    cells = [header, *([f"{value:.{places if k < 3 else 7}g}" for k, value in enumerate(row)] for row in shown)]
    lines = aligned(cells)
    if hidden:
        lines.insert(half + 1, f"... {hidden:,} more; a saved .csv has them all")
    return "\n".join([*lines, LEGEND])


def aligned(cells: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in cells]


def csv_text(header: list[str], body: list[list[Any]]) -> str:
    """For numbers and plain words, which need no quoting."""
    return "".join(",".join(map(str, row)) + "\n" for row in (header, *body))


def ppoly(curve: PiecewisePolynomial) -> "PPoly":
    """Each tail becomes one more interval, which SciPy extrapolates. Without tails, SciPy too gives NaN outside."""
    from scipy.interpolate import PPoly

    points, coefficients = curve.breakpoints, curve.coefficients
    if np.isfinite(curve.domain).all():
        return PPoly(coefficients.T[::-1].copy(), points.copy(), extrapolate=False)
    reach = np.ptp(points)
    after = points[-1] if np.isfinite(curve.tails[1]).all() else np.nextafter(points[-1], np.inf)
    coefficients = np.vstack([shifted(curve.tails[:1], np.array([-reach])), coefficients, curve.tails[1]])
    return PPoly(coefficients.T[::-1].copy(), np.r_[points[0] - reach, points[:-1], after, after + reach])


def c_name(name: str) -> str:
    return default_name(name, "_fit") + "_fit"


def c_function(curve: PiecewisePolynomial, name: str, kind: str, summary: str) -> str:
    require_choice("C type", kind, ("double", "float"))
    check_name(name)
    origins, coefficients = curve.pieces
    (left, right), last = np.isfinite(curve.domain), len(origins) - 1
    note = ""
    if kind == "float":
        origins, coefficients, added = _in_float32(curve)
        note = f"\nfloat arithmetic adds up to about {added:.2g} between the breakpoints (sampled)"

    def literal(value: float) -> str:
        return f"{np.float32(value)!s}f" if kind == "float" else repr(float(value))

    starts = [", ".join(map(literal, origins[k : k + 4])) for k in range(0, len(origins), 4)]
    table = ["{" + ", ".join(map(literal, row)) + "}" for row in np.nan_to_num(coefficients)]
    horner = f"c[{curve.degree}]"
    for k in range(curve.degree - 1, -1, -1):
        horner = f"c[{k}] + t * " + (f"({horner})" if "+" in horner else horner)
    flat = " && ".join(f"c[{k + 1}] == 0" for k in range(curve.degree))
    lines = [
        *(comment("//", line) for line in f"{STAMP}\n{summary}{note}".splitlines()),
        *(["// An x beyond a finite end of the domain is clamped to it."] if left or right else []),
        f"{kind} {name}({kind} x);",
        "",
        f"{kind} {name}({kind} x)",
        "{",
        "    // The first and the last row hold outside the breakpoints.",
        f"    static const {kind} origin[{last + 1}] = {{",
        *(f"        {line}," for line in starts),
        "    };",
        f"    static const {kind} coefficients[{last + 1}][{curve.degree + 1}] = {{",
        *(f"        {line}," for line in table),
        "    };",
        f"    long low = 0, high = {last};",
        "    if (x != x) return x;",
        *(["    if (x < origin[0]) x = origin[0];"] if left else []),
        *([f"    if (x > origin[{last}]) x = origin[{last}];"] if right else []),
        f"    if (x > origin[{last}]) low = {last};",
        "    while (high - low > 1) {",
        "        const long middle = (low + high) / 2;",
        "        if (x < origin[middle]) high = middle; else low = middle;",
        "    }",
        f"    const {kind} *c = coefficients[low];",
        *([f"    const {kind} t = x - origin[low];"] if curve.degree else []),
        *([f"    if ({flat}) return c[0];  // even at an infinite x"] if flat and not (left and right) else []),
        f"    return {horner};",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _in_float32(curve: PiecewisePolynomial) -> tuple[np.ndarray, np.ndarray, float]:
    """Origins rounded up, so that every float stays in its own segment; coefficients about those; the error added."""
    exact, coefficients = curve.pieces
    with np.errstate(all="ignore"):
        origins = exact.astype(np.float32)
        origins = np.where(origins < exact, np.nextafter(origins, np.float32(np.inf)), origins)
        coefficients = shifted(coefficients, origins - exact).astype(np.float32)
    if np.isinf(origins).any() or np.isinf(coefficients).any():
        raise InputError("This curve has numbers beyond the range of a C float. Export it as double.")
    x = (origins[1:-1, None] + np.diff(origins[1:])[:, None] * np.linspace(0, 1, 64, endpoint=False)).astype(np.float32)
    value = np.zeros_like(x)
    for column in coefficients[1:-1].T[::-1]:
        value = value * (x - origins[1:-1, None]) + column[:, None]
    return origins, coefficients, float(np.nan_to_num(np.abs(value - curve(x))).max())
