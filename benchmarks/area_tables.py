"""Training for area on generated tables of awkward kinds, beside boosted trees. Needs Yosys and nextpnr-ice40.

python benchmarks/area_tables.py [sharp smooth small wide noisy imbalanced] [--area 100 400] [--effort 1] [--trees]

--trees also builds small boosted trees as circuits, with our own adders, and gives the front of their sizes.
"""

import argparse

import numpy as np
import pandas as pd
from area import area_of, joint_front
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeRegressor

from knotsmith.area.options import AreaOptions
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.core.format import Format
from knotsmith.network.sums import Summand, neuron_sum
from knotsmith.training.for_area.learn import learn_for_area

TEST_ROWS = 10_000
ROWS = {"sharp": 12_000, "smooth": 12_000, "small": 150, "wide": 1000, "noisy": 2000, "imbalanced": 20_000}
# How many trees, their leaves, the bits of each input, and the leaves' steps in a standard deviation of the target.
TREES = [(4, 6, 4, 2), (8, 6, 5, 3), (16, 4, 5, 4), (24, 5, 6, 5), (45, 5, 6, 8), (70, 5, 7, 12), (120, 5, 7, 20)]


def generated(kind):
    generator, rows = np.random.default_rng(11), ROWS[kind] + TEST_ROWS
    if kind == "sharp":  # 20 boxes, each on three of the columns
        x, y = generator.random((rows, 8)), generator.normal(0, 0.15, rows)
        for _ in range(20):
            sides = x[:, generator.choice(8, 3, replace=False)] > generator.uniform(0.15, 0.85, 3)
            y += generator.normal() * (sides ^ (generator.random(3) < 0.5)).all(axis=1)
        return x, y
    if kind == "imbalanced":  # about 2% are positive
        x = generator.normal(size=(rows, 10))
        return x, generator.logistic(size=rows) + 2 * x[:, 0] * x[:, 1] + 1.5 * x[:, 2] > 6.3
    columns, noise = {"smooth": (10, 0.5), "small": (6, 1), "wide": (300, 1), "noisy": (10, 10)}[kind]
    return make_friedman1(rows, columns, noise=noise, random_state=11)


def score(outputs, y):
    return roc_auc_score(y, outputs) if y.dtype == bool else np.sqrt(np.mean((outputs - y) ** 2)) / y.std()


def tree_circuit(codes, y, bits, trees, leaves, step):
    """Each tree is fitted to what the rounded ones before it left, and gives whole steps from its least leaf."""
    inputs = [graph.port(Format(bits, False), f"x{column}") for column in range(codes.shape[1])]
    left, summands = y - y.mean(), []
    for _ in range(trees):
        model = DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=20).fit(codes, left)
        tree, words = model.tree_, np.round(model.tree_.value.ravel() / step).astype(int)
        left = left - step * words[model.apply(codes)]
        least = words[tree.children_left < 0].min()

        def node(at, tree=tree, words=words, least=least):
            if tree.children_left[at] < 0:
                return graph.constant(words[at] - least)
            # A comparison with a constant is a small table, where an adder would take a cell a bit.
            above = graph.table(inputs[tree.feature[at]], np.arange(1 << bits) > tree.threshold[at])
            return graph.select(above, node(tree.children_right[at]), node(tree.children_left[at]))

        summands.append(Summand(node(0), 0))
    total = neuron_sum(summands, 0, "total")
    return Circuit(tuple(inputs), (total,), (Format(bits, False),) * len(inputs), (Format(total.width, False),))


def trees_front(x, y, x_test, y_test):
    points = []
    for trees, leaves, bits, steps in TREES:
        codes, tests = (((rows - x.min(0)) / np.ptp(x, axis=0) * 2**bits).clip(0, 2**bits - 1) for rows in (x, x_test))
        codes, tests, step = codes.astype(np.int64), tests.astype(np.int64), y.std() / steps
        circuit = tree_circuit(codes, y, bits, trees, leaves, step)
        offset = np.mean(y - step * evaluate(circuit, codes)[:, 0])
        points.append((area_of(circuit), score(step * evaluate(circuit, tests)[:, 0] + offset, y_test)))
    return joint_front(*zip(*points, strict=True))


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("kinds", nargs="*", default=list(ROWS))
parser.add_argument("--area", type=int, nargs="+", default=[100, 400])
parser.add_argument("--effort", type=float, default=1)
parser.add_argument("--trees", action="store_true")
args = parser.parse_args()
for kind in args.kinds:
    inputs, answers = generated(kind)
    (x_test, x), (y_test, y) = np.split(inputs, [TEST_ROWS]), np.split(answers, [TEST_ROWS])
    frame, tests, classify = pd.DataFrame(x).add_prefix("x"), pd.DataFrame(x_test).add_prefix("x"), y.dtype == bool
    if classify:
        reference = HistGradientBoostingClassifier(random_state=0).fit(x, y).decision_function(x_test)
    else:
        reference = HistGradientBoostingRegressor(random_state=0).fit(x, y).predict(x_test)
    print(f"{kind}: {'AUC' if classify else 'NRMSE'} {score(reference, y_test):.3f} by boosted trees in floats")
    options = AreaOptions(areas=args.area, effort=args.effort)
    for budget, run in learn_for_area(frame, pd.Series(y, name="y"), options, classify=classify, seed=0).items():
        outputs = run.network(run.encoding.encode(tests))
        found = score(outputs[:, 1] - outputs[:, 0] if classify else run.target.decode(outputs), y_test)
        print(f"  within {budget}: {found:.3f} in {area_of(run.network.integers.circuit)} cells", flush=True)
    if args.trees and not classify:
        for area, error in trees_front(x, y, x_test, y_test).itertuples(index=False):
            print(f"  boosted trees: {error:.3f} in {area} cells", flush=True)
