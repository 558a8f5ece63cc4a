"""Users' text as a comment in C, Verilog or VHDL."""

import re

# A comment that starts with one of these is an instruction to some tool.
DIRECTIVE = re.compile(r"\s*(verilator|synopsys|synthesis|pragma|cadence|ambit|altera|xilinx|psl\b|lint\b)", re.I)


def comment(marker: str, text: str) -> str:
    """One line of ASCII that no preprocessor or tool takes for anything but a comment."""
    line = " ".join(text.splitlines()).encode("ascii", "backslashreplace").decode()
    line = re.sub(r"[\x00-\x1f\x7f]", " ", line).rstrip()
    line = re.sub(r"(?i)(translate|synthesis)_(?=o(n|ff))|(\?)(?=\?)|(\*)(?=/)|(/)(?=\*)", r"\g<0> ", line)
    if DIRECTIVE.match(line) or line.endswith("\\"):
        line = f'"{line}"'
    return f"{marker} {line}".rstrip()
