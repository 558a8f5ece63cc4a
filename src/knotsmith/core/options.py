"""The options of `compile`, declared once for Python and for the command, whose help must load no numerical library."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CircuitOptions:
    rounding: str = "faithful"
    """faithful (under 1 ULP) or correct (at most half an ULP)."""
    atol: float | None = None
    """An absolute tolerance, instead of a rounding."""
    rtol: float | None = None
    """A relative tolerance, added to --atol."""
    interpolation: str | None = None
    """For samples: what lies between the rows, linear (the default) or monotone-cubic."""
    monotone: bool = False
    """Never let the output move against a monotone target."""
    exact_tails: bool = True
    """Give 0 for a value under 1/8 ULP, and its own code to a tail that has settled that closely."""
    flush_subnormals: bool = False
    """For floating-point formats: read subnormal inputs as zero, and give zero for subnormal results."""
    architecture: str = "auto"
    """auto, rom, multipartite, linear, quadratic, cubic; or the last three with searched- or plain- before them."""
    reductions: bool = True
    """Use symmetry, linear parts and flat tails."""
    words: int | None = None
    """Instead of --input: a plain ROM of this many words over --domain."""
    device: str = "lut4"
    """lut4 (iCE40, ECP5), lut6 (Xilinx), asic, blocks (block RAM and DSPs) or cpu (for the C)."""
    goal: str = "area"
    """area, which for cpu is bytes of flash, or speed, which under --clock is the least latency."""
    effort: str = "normal"
    """quick, normal, or high, which synthesises the best candidates with Yosys."""


@dataclass(frozen=True, kw_only=True)
class BankOptions:
    memory: str = "auto"
    """Where the coefficients are: logic or ram. By default logic for up to 16 functions, and a RAM otherwise."""
    write_port: bool = False
    """Give the RAM a write port, so that a chip can load curves that are learned later."""
    headroom: int | None = None
    """With --write-port: how many times each segment is halved, to leave room for those curves; 1 by default."""
