"""The one rule for outputs, through every command and every `save` and `write`."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import knotsmith as ks
from knotsmith.core.files import MANIFEST, digest, write_folder

HERE = Path(__file__).parent
SMALL = ["--input", "s4.2", "--output", "s4.2", "--effort", "quick"]
FIT = ["--domain", "-2", "2", "--atol", "0.1"]
INT8 = ["--runtime", "tosa", "--dtype", "int8", "--input-scale", "0.05", "--output-scale", "0.05"]


def snapshot(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != MANIFEST}


def unit(formula="tanh", **options):
    return ks.compile(formula, "s4.2", "s4.2", effort="quick", **options)


@pytest.fixture
def inputs(command):
    """A run, a curve and two tables, in the folder that commands run in."""
    ks.load_run(HERE / "training/run-v1").save("run", report="the report of the run")
    shutil.copy(HERE / "fitting/curve_v1.json", "c.json")
    Path("rows.csv").write_text("size,age,district\n50,3,north\n")
    Path("samples.csv").write_text("a,b\n" + "".join(f"{n},{n * n / 7}\n" for n in range(50)))
    return snapshot()


@pytest.mark.parametrize(
    "words",
    [
        "predict run rows.csv --out run/run.json",
        "predict run rows.csv --out run/../run/model.safetensors",
        "predict run rows.csv --out run/.knotsmith.json",
        "predict run rows.csv --out rows.csv",
        "predict run rows.csv --out link.csv",
        "fit c.json --atol 0.1 --out c.json",
        "fit c.json --atol 0.1 --out . --name c",
        "fit samples.csv --atol 1 2 --out samples.csv",
        "fit run --activation 0:0 --atol 0.1 --out run/report.html",
        "fit run --activation 0:0 --atol 0.1 --out run --name run",
        "train study.json --target b --out study.json",
        "study study.json --target b --out .",
        f"table c_table.json {shlex.join(INT8)} --out . --name c",
        f"compile design.json {shlex.join(SMALL)} --out .",
    ],
)
def test_no_command_replaces_its_own_input_even_if_forced(command, inputs, words):
    Path("link.csv").symlink_to("rows.csv")
    for source, copy in ("samples.csv", "study.json"), ("c.json", "c_table.json"), ("c.json", "design.json"):
        shutil.copy(source, copy)
    before, outcome = snapshot(), command(*words.split(), "--force")
    assert outcome.status == 1
    assert "is an input" in outcome.err or "not a writable folder" in outcome.err
    assert snapshot() == before


def test_a_run_can_take_outputs_into_its_own_folder_and_stays_whole(command, inputs):
    for extra in ["--force"], []:
        outcome = command("compile", "run", "--bits", 3, "--name", "run", "--out", "run", *extra)
        assert str(Path("run/run.report.html")) in outcome.out, outcome.err
        assert command("predict", "run", "rows.csv", "--out", "run/new.csv", *extra).status == 0
    assert snapshot().items() >= inputs.items()
    assert ks.NetworkDesign.load("run").name == "run"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["compile", "tanh", *SMALL], ["compile", "tanh", *SMALL, "--stages", 1]),
        (["compile", "sigmoid", *SMALL, "--name", "sig"], ["fit", "sigmoid", *FIT, "--name", "sig"]),
        (["fit", "tanh", *FIT], ["fit", "tanh", *FIT, "--degree", 2]),
        (["table", "tanh", *INT8], ["table", "tanh", *INT8, "--output-zero-point", 3]),
    ],
    ids=lambda words: words[0],
)
def test_the_same_work_may_be_repeated_and_other_work_needs_force(command, first, second):
    assert [command(*first, "--out", out).status for out in ("build", "./build/")] == [0, 0]
    before = snapshot()
    assert "earlier, different result" in command(*second, "--out", "build").error
    assert snapshot() == before
    assert command(*second, "--out", "build", "--force").status == 0


def test_a_taken_name_is_refused_before_the_checks_are_run(command, monkeypatch):
    unit().write("build")
    monkeypatch.delattr("knotsmith.hardware.Hardware.synthesize")
    assert "different result" in command("compile", "tanh", *SMALL, "--stages", 1, "--synthesize").error


@pytest.mark.parametrize("suffix", ["c", "json", "csv", "svg", "png", "html"])
def test_a_lone_file_may_be_repeated_and_an_edit_is_kept(command, suffix):
    words, path = ["fit", "tanh", *FIT, "--out", f"s.{suffix}"], Path(f"s.{suffix}")
    assert [command(*words).status, command(*words).status] == [0, 0]
    path.write_bytes(edited := path.read_bytes() + b"\n")
    assert "--force" in command(*words).error
    assert path.read_bytes() == edited


@pytest.mark.needs("cc")
def test_a_repeat_with_more_checks_renews_the_report_unless_that_was_edited(tmp_path):
    design, report = unit(), tmp_path / "report.html"
    design.write(tmp_path)
    design.write(tmp_path, verification=design.verify(simulators="c"))
    assert "c matched the model" in report.read_text()
    report.write_text("my notes")
    with pytest.raises(ks.InputError, match="has been edited"):
        design.write(tmp_path)


def test_different_formulas_and_curves_share_a_folder(command, inputs):
    for formula in "x*sin(x)", "x+sin(x)":
        assert command("compile", formula, *SMALL).status == 0
    for activation in "0:0", "0:1":
        assert command("fit", "run", "--activation", activation, *FIT, "--out", "fits").status == 0
    assert [ks.Design.load("build", name).target for name in ("x_sin_x", "x_plus_sin_x")] == ["x*sin(x)", "x+sin(x)"]
    assert len({ks.Fit.load(path).name for path in Path("fits").glob("[!.]*.json")}) == 2
    with pytest.raises(ks.InputError, match=r"several designs.*x_sin_x, x_plus_sin_x"):
        ks.Design.load("build")
    assert command("compile", "x+sin(x)", *SMALL, "--stages", 1, "--force").status == 0
    assert sorted(path.name for path in Path("build").glob("*.html")) == ["report.html", "x_plus_sin_x.report.html"]


def test_the_designs_of_one_model_can_be_written_to_one_folder_at_once(tmp_path):
    from torch import nn

    model = nn.Sequential(ks.nn.Spline(init="tanh"), ks.nn.Spline(init="gelu"), nn.LeakyReLU(0.2), nn.LeakyReLU(0.5))
    designs = [
        design for (design,) in ks.nn.compile_activations(model, "s4.2", "s4.2", effort="quick").designs.values()
    ]
    for design in designs:
        object.__setattr__(design, "page", lambda *_: "")  # matplotlib's style is not safe across threads
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda design: design.write(tmp_path), designs))
    assert [ks.Design.load(tmp_path, design.name).sources() for design in designs] == [d.sources() for d in designs]


def test_a_folder_of_version_0_1_is_known_as_its_designs_own(tmp_path):
    old = {"sigmoid.v": "old", "sigmoid_old.hex": "old", "design.json": "old"}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    (tmp_path / MANIFEST).write_text(json.dumps({name: {"owner": "sigmoid", "sha256": digest("old")} for name in old}))
    unit("sigmoid").write(tmp_path, overwrite=True)
    assert ks.Design.load(tmp_path).name == "sigmoid"
    assert not (tmp_path / "sigmoid_old.hex").exists()


def test_a_saved_design_opens_although_its_name_is_now_taken(tmp_path):
    (tmp_path / "design.json").write_text((HERE / "compiler/design_v1.json").read_text().replace("sigmoid", "square"))
    assert "square.v" in ks.Design.load(tmp_path).sources()


@pytest.mark.parametrize("released", [False, True])
def test_a_run_killed_between_any_two_renames_is_old_new_or_refused(tmp_path, monkeypatch, released):
    old = ks.load_run(HERE / "training/run-v1")
    layers = [replace(layer, bias=layer.bias + 1) for layer in old.network.layers]
    new = replace(old, network=replace(old.network, layers=layers), record={}, calibration=old.calibration + 1)
    folder, rename, wrecks = old.save(tmp_path / "run"), Path.replace, []
    if released:  # whose run.json holds no digests
        write_folder(
            folder, {p.name: p.read_bytes() for p in HERE.glob("training/run-v1/*")}, owner="run", overwrite=True
        )

    def leave_a_wreck(path, target):
        wrecks.append(shutil.copytree(folder, tmp_path / str(len(wrecks))))
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", leave_a_wreck)
        new.save(folder, overwrite=True)
    assert ks.load_run(wrecks[0]).files() == old.files()
    assert ks.load_run(wrecks[-1]).files() == new.files()
    for wreck in wrecks[1:-1]:
        with pytest.raises(ks.InputError, match="from another run"):
            ks.load_run(wreck)
    assert list(wrecks[1].glob(".knotsmith-*"))
    assert not list(new.save(wrecks[1], overwrite=True).glob(".knotsmith-*"))


@pytest.mark.parametrize("part", ["model", "rows"])
@pytest.mark.parametrize("digests_in", ["run.json", MANIFEST])
def test_a_run_whose_end_is_zeroed_is_refused(tmp_path, part, digests_in):
    if digests_in == MANIFEST:
        write_folder(tmp_path, {path.name: path.read_bytes() for path in HERE.glob("training/run-v1/*")}, owner="run")
    else:
        (ks.load_run(HERE / "training/run-v1").save(tmp_path) / MANIFEST).unlink()
    path = tmp_path / f"{part}.safetensors"
    path.write_bytes(path.read_bytes()[:-16] + bytes(16))
    with pytest.raises(ks.InputError, match=f"{part}.safetensors is cut short, damaged"):
        ks.load_run(tmp_path)


def test_runs_in_subfolders_are_one_result(tmp_path):
    files = ks.load_run(HERE / "training/run-v1").files("report")

    def front(*areas, **options):
        nested = {f"{area}/{name}": content for area in areas for name, content in files.items()}
        write_folder(tmp_path, nested | {"report.html": str(areas)}, owner="run", **options)
        return sorted(path.name for path in tmp_path.glob("[!.]*"))

    write_folder(tmp_path, files, owner="run")
    with pytest.raises(ks.InputError, match="different result"):
        front(100, 200)
    assert front(100, 200, overwrite=True) == ["100", "200", "report.html"]
    assert front(200, 400, overwrite=True) == ["200", "400", "report.html"]
    assert ks.load_run(tmp_path / "400").files("report") == files


@pytest.mark.parametrize("column", ["Temp (°C)", "κ2 \\ it's", "a*/b??/*", "translate_off"])
def test_the_command_in_a_header_reruns(command, column):
    Path("mesuré.csv").write_text(f"ADC,other,{column}\n-2,0,-1\n0,5,0\n2,1,1.5\n", encoding="utf-8")
    assert command("compile", "mesuré.csv", "--columns", "ADC", column, *SMALL, "--name", "unit").status == 0
    source = Path("build/unit.v").read_text(encoding="ascii")
    (line,) = (line for line in source.splitlines() if line.startswith("// knotsmith"))
    shutil.rmtree("build")
    assert command(*shlex.split(line)[2:]).status == 0
    assert Path("build/unit.v").read_text() == source


def test_a_narrow_encoding_loses_no_output(inputs):
    Path("rows.csv").write_text("size,age,district,κ2\n50,3,north,λ\n", encoding="utf-8")
    shutil.copy("samples.csv", "κ2.csv")

    def printed(*words):
        settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.check_output([sys.executable, "-m", "knotsmith", *words], env=settings)

    assert printed("predict", "run", "rows.csv", "--keep", "κ2").decode().startswith("κ2,")
    assert rb"\u03ba2.csv" in printed("fit", "κ2.csv", "--atol", "5")


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("Fit", "fitting/curve_v1.json"),
        ("Design", "compiler/design_v1.json"),
        ("NetworkDesign", "network/network_v1.json"),
        ("Bank", "banks/bank_v1.json"),
        ("RuntimeTable", "runtimes/table_v1.json"),
    ],
)
def test_every_result_describes_saves_and_loads_itself_alike(kind, path, tmp_path):
    result = getattr(ks, kind).load(HERE / path)
    assert str(result).startswith(result.summary())
    (tmp_path / "saved.json").write_text(result.to_json())
    assert getattr(ks, kind).load(tmp_path / "saved.json").fields() == result.fields()


def test_a_run_does_so_as_a_folder(tmp_path):
    run = ks.load_run(HERE / "training/run-v1")
    assert str(run).startswith("The 5-3-1 network")
    assert "Test NRMSE 0.08" in run.summary()
    assert type(run).load(run.save(tmp_path)).fields() == run.fields()
