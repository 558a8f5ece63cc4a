"""The whole job on the digits that scikit-learn ships: a table goes in, and a simulated circuit comes out.

python examples/demo.py FOLDER
"""

import sys
from pathlib import Path

from sklearn.datasets import load_digits

import knotsmith as ks
from knotsmith.cli import main
from knotsmith.core.files import write_file
from knotsmith.network.drawing import network_graph


def knotsmith(*words: object) -> None:
    print("\n$ knotsmith", *words, flush=True)
    if status := main([str(word) for word in words]):
        sys.exit(status)


folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
table, tests, run, build = (folder / name for name in ("digits.csv", "test.csv", "run", "build"))
digits = load_digits(as_frame=True).frame
held_out = digits.sample(frac=0.2, random_state=0)
write_file(table, digits.drop(held_out.index).to_csv(index=False))
write_file(tests, held_out.to_csv(index=False))

knotsmith(
    "train", table, "--target", "target", "--test", tests, "--area", 300, "--effort", 0.4, "--out", run, "--force"
)
knotsmith("compile", run, "--name", "digits", "--out", build, "--force")

design = ks.NetworkDesign.load(build)
codes = design.encode(held_out.drop(columns="target"))
accuracy = (design.evaluate(codes).argmax(axis=1) == held_out["target"]).mean()
print(f"\nOn the test rows: {design.verify(codes)}\nThose outputs name the right digit in {accuracy:.1%} of them.")
graph = network_graph(design.network, design.input_names, design.output_names)
print(f"The network and its learned tables: {write_file(folder / 'network.svg', graph, overwrite=True)}")
