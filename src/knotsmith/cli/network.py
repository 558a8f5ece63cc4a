"""`knotsmith compile run/`: a whole trained network."""

import shlex
from dataclasses import asdict
from pathlib import Path

from knotsmith.cli.output import show


def compile_run(
    folder: Path,
    *,
    out: Path,
    name: str | None = None,
    bits: int | None = None,
    max_loss: float | None = None,
    stages: int = 0,
    verify: bool = False,
    synthesize: bool = False,
    force: bool = False,
    as_json: bool = False,
) -> None:
    """Compile, check and measure as asked, write the files, and print the result."""
    from knotsmith.training import hardware
    from knotsmith.training.run import load_run

    design = hardware.compile_run(load_run(folder), bits, max_loss=max_loss, stages=stages, name=name or "network")
    verification = design.verify() if verify else None
    synthesis = design.synthesize() if synthesize else None
    words = ["knotsmith", "compile", str(folder)]
    for option, value in {
        "name": name,
        "bits": bits,
        "max-loss": max_loss,
        "stages": stages or None,
        "out": out,
    }.items():
        words += [] if value is None else [f"--{option}", str(value)]
    command = shlex.join(words + ["--verify"] * verify + ["--synthesize"] * synthesize)
    design.write(out, overwrite=force, command=command, verification=verification, synthesis=synthesis)
    estimate = "About {lut4:,} LUT4s and {clock_mhz} MHz on an iCE40 HX, by estimate.".format(**design.estimates)
    lines = [
        f"{design.summary}.",
        design.scores,
        synthesis or estimate,
        verification,
        f"Wrote {out}; see its report.html.",
    ]
    checks = {
        "verification": None if verification is None else asdict(verification),
        "synthesis": synthesis and synthesis.fields(),
    }
    text = "\n".join(str(line) for line in lines if line is not None)
    show(text, design.fields() | checks | {"out": str(out)}, as_json=as_json)
