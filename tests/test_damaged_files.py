"""Whatever is done to a saved file, it either works throughout or gets one of knotsmith's own errors."""

import json
import random
import shutil
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import knotsmith as ks
from knotsmith.circuit.evaluate import trace

HERE = Path(__file__).parent
ROWS = pd.DataFrame({"size": [50.0, 120.0], "age": [3.0, None], "district": ["north", "new"]})
DROPPED = object()
VALUES = (DROPPED, None, True, 0, -1, 1, 40, 0.5, 2**40, 10**400, 1e308, -1e308, np.inf, np.nan)
VALUES += ("", "x", "\ud800", "*/\n" * 300, [], [1], [[1]], ["x"], {}, {"x": 1})


def use_curve(curve):
    assert curve(curve.breakpoints).shape == curve.breakpoints.shape
    curve.to_ppoly()
    return [str(curve), repr(curve), curve.to_json(), curve.to_csv(), curve.to_c(), curve.to_c(c_type="float")]


def use_design(design):
    # The printers size each wire by its range, so a range that is too narrow would give other hardware.
    for node, values in trace(design.circuit, [design.input.codes()]):
        assert node.low <= values.min() <= values.max() <= node.high
    assert design([0.0, 1.0]).shape == (2,)
    return [str(design), repr(design), json.dumps(design.fields(), allow_nan=False), *design.sources().values()]


def use_bank(bank):
    assert bank.evaluate(0, select=np.arange(bank.channels)).shape == (bank.channels,)
    assert bank.reloaded(["tanh", "relu", "0"]).words.shape == bank.words.shape
    return [str(bank), repr(bank), json.dumps(bank.fields(), allow_nan=False), *bank.sources().values()]


def use_network(design):
    codes = design.evaluate(design.test_codes())
    assert all(form.min_code <= codes.min() <= codes.max() <= form.max_code for form in design.output_formats)
    assert design(np.zeros(design.widths[0])).shape == (design.widths[-1],)
    return [repr(design), json.dumps(design.fields(), allow_nan=False), *design.sources().values()]


def use_table(table):
    assert table(np.zeros(3)).shape == (3,)
    return [repr(table), *(text for text in table.files().values() if isinstance(text, str))]


def use_run(run):
    assert np.isfinite(run.predict(ROWS)).tolist() == [True, True]
    run.test_score(run.network(run.test_inputs))
    return [str(run.curve("0:0")), run.target.name, *run.encoding.input_names]


KINDS = {
    "curve": ("fitting/curve_v1.json", ks.Fit.load, use_curve),
    "design": ("compiler/design_v1.json", ks.Design.load, use_design),
    "bank": ("banks/bank_v1.json", ks.Bank.load, use_bank),
    "network": ("network/network_v1.json", ks.NetworkDesign.load, use_network),
    "network 2": ("network/network_v2.json", ks.NetworkDesign.load, use_network),
    "table": ("runtimes/table_v1.json", ks.RuntimeTable.load, use_table),
    "run": ("training/run-v1/run.json", lambda path: ks.load_run(path.parent), use_run),
}


def places(value, path=()):
    """The path to each field. Of a long list, only to its first two items and its last."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        if isinstance(key, str) or key in (0, 1, len(value) - 1) or isinstance(value[key], dict):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def changed(text, path, value):
    fields = json.loads(text)
    holder = reduce(getitem, path[:-1], fields)
    if value is DROPPED:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return json.dumps(fields)


def opened(kind, path):
    """The object, after every quick use of it; None if it was refused."""
    _, load, use = KINDS[kind]
    with suppress(ks.KnotsmithError):
        thing = load(path)
        "".join(use(thing)).encode()
        return thing


def write(thing, folder):
    with suppress(ks.KnotsmithError):
        (thing.write if hasattr(thing, "write") else thing.save)(folder, overwrite=True)


@pytest.fixture(params=KINDS)
def saved(request, tmp_path):
    source = HERE / KINDS[request.param][0]
    for path in source, *source.parent.glob("*.safetensors"):
        shutil.copy(path, tmp_path)
    assert opened(request.param, tmp_path / source.name) is not None
    return request.param, tmp_path / source.name


def test_a_file_cut_anywhere_is_refused_by_name(saved):
    kind, main = saved
    for path in main.parent.iterdir():
        data = path.read_bytes()
        for length in [0, *random.Random(0).sample(range(len(data) - 1), 20)]:
            path.write_bytes(data[:length])
            with pytest.raises(ks.InputError, match=f"{path.name} is .*cut short"):
                KINDS[kind][1](main)
        path.write_bytes(data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
def test_a_field_dropped_retyped_or_made_huge_gives_a_working_object_or_a_clear_error(saved):
    kind, path = saved
    text, survivors = path.read_text(), 0
    damages = [(place, value) for place in places(json.loads(text)) for value in VALUES]
    for place, value in random.Random(0).sample(damages, 250):
        path.write_text(changed(text, place, value))
        try:
            if (thing := opened(kind, path)) is not None:
                survivors += 1
                if survivors <= 2:  # Drawing a page is slow.
                    write(thing, path.parent / "out")
        except Exception as error:
            error.add_note(f"with {place} set to {value!r:.40}")
            raise
    assert 0 < survivors < 250


@pytest.mark.parametrize(
    ("saved", "place", "value"),
    [("curve", ("atol",), 1e308), ("network", ("examples",), [])],
    indirect=["saved"],
)
def test_an_extreme_but_valid_field_is_written(saved, place, value):
    kind, path = saved
    path.write_text(changed(path.read_text(), place, value))
    opened(kind, path).write(path.parent / "out")
    assert list(path.parent.glob("out/*.html"))


@pytest.mark.parametrize(
    ("saved", "place", "value"),
    [
        ("design", ("circuit", "nodes", 1, "range", 1), 2),
        ("design", ("errors", "worst_x"), "x"),
        ("network", ("layers", 1, "weights", 0, 1), 2**40),
        ("table", ("rescale",), 2**40),
        ("curve", ("max_error",), np.inf),
        ("run", ("target", "classes"), ["x"]),
        ("run", ("features", 0, "scale"), DROPPED),
        ("table", ("input", "scale"), DROPPED),
    ],
    indirect=["saved"],
)
def test_damage_that_would_only_show_in_use_is_refused_on_opening(saved, place, value):
    kind, path = saved
    path.write_text(changed(path.read_text(), place, value))
    with pytest.raises(ks.InputError, match="damaged"):
        KINDS[kind][1](path)
