"""The whole job on data that scikit-learn ships: learn activations, then compile one to checked Verilog.

python examples/demo.py FOLDER
"""

import sys
from pathlib import Path

from sklearn.datasets import load_digits

import knotsmith as ks
from knotsmith.cli import main
from knotsmith.core.files import write_file
from knotsmith.report import to_png


def knotsmith(*words: object) -> None:
    print("\n$ knotsmith", *words, flush=True)
    if status := main([str(word) for word in words]):
        sys.exit(status)


folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
table, run, build = folder / "digits.csv", folder / "run", folder / "build"
write_file(table, load_digits(as_frame=True).frame.to_csv(index=False))

knotsmith("train", table, "--target", "target", "--out", run, "--force")
formats = ("--input", "s12.8", "--output", "s12.8")
knotsmith("compile", run, "--activation", "0:0", *formats, "--name", "learned", "--out", build, "--verify", "--force")

picture = write_file(folder / "learned.png", to_png(ks.Design.load(build).plot()), overwrite=True)
print(f"\nThe picture of the learned curve: {picture}\nIts Verilog: {build / 'learned.v'}")
