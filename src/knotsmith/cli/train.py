"""`knotsmith train`, and the options that it shares with `knotsmith study`."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from knotsmith.area.options import AreaOptions
from knotsmith.cli.output import print_notes, show
from knotsmith.cli.parameters import Reading, Several
from knotsmith.core.command import command_line
from knotsmith.core.spelling import UNSTATED, Spelling
from knotsmith.training.folder import RUN_FILES
from knotsmith.training.settings import Settings, choose_training


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TableOptions:
    target: str
    """The column to predict: its name, or its number from 1."""
    task: str = "auto"
    """regression, classification, or auto, which decides from the target and says so."""
    categorical: Annotated[tuple[str, ...], Several] = ()
    """Columns to read as labels even if they look like numbers."""
    numeric: Annotated[tuple[str, ...], Several] = ()
    """Columns to use as numbers even if they look like row counters."""
    ignore: Annotated[tuple[str, ...], Several] = ()
    """Columns to leave out."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DescentOptions:
    hidden: Annotated[tuple[int, ...], Several] = tuple(Settings.hidden)
    """The width of each hidden layer, as in --hidden 64 32."""
    init: str = Settings.init
    """The function that each spline starts as."""
    knots: int = Settings.knots
    """Knots in each spline, both ends included."""
    domain: tuple[float, float] = Settings.domain
    """Where the knots lie; beyond them a spline is straight."""
    steps: int | None = None
    """The most steps to take. By default 3,000 to 20,000, growing with the table."""
    batch_size: int | None = None
    """Rows in a step. By default 128, or 512 for a large table."""
    learning_rate: float | None = None
    """By default two are tried side by side, and the validation rows pick one."""
    weight_decay: float | None = None
    """By default three are tried, all the stronger the fewer the rows."""
    knot_rate: float = Settings.knot_rate
    """The knots' learning rate, as a multiple of the weights'."""
    smoothing: float = Settings.smoothing
    """How strongly wiggles in the learned curves decay; 0 leaves them."""
    early_stopping: Annotated[bool, Parameter(negative="--no-early-stopping")] = True
    """Keep the step with the least validation loss, and stop once that is long past."""
    validation_fraction: float = Settings.validation_fraction
    """The share of the rows, after the test rows, that picks the model."""


@Parameter(name="*", group="Training for area")
@dataclass(frozen=True, kw_only=True)
class CircuitArguments:
    area: Annotated[tuple[int, ...], Several] = ()
    """Learn a circuit of at most this size, in place of a float network. Several sizes give a run for each."""
    device: str = AreaOptions.device
    """What the area counts: lut4 (iCE40 logic cells), lut6 (Xilinx LUTs), asic (gates) or cpu (bytes of flash)."""
    effort: float = AreaOptions.effort
    """How long to search, as a multiple of the usual minute or two."""
    teacher: Annotated[bool, Parameter(negative="--no-teacher")] = True
    """Have a strong model label extra rows to learn from."""


DEFAULT_DESCENT, DEFAULT_CIRCUIT = DescentOptions(), CircuitArguments()


def train(
    data: Path,
    /,
    *,
    table: TableOptions,
    out: Path = Path("run"),
    circuit: CircuitArguments = DEFAULT_CIRCUIT,
    activation: str | None = None,
    network: DescentOptions = DEFAULT_DESCENT,
    test_fraction: float | None = None,
    test: Path | None = None,
    seed: int = 0,
    spelling: Reading = UNSTATED,
    force: bool = False,
    json: bool = False,
) -> None:
    """Train a network with learned activations on a table, and report its error on held-out rows.

    Example: knotsmith train houses.csv --target price --area 400 --out run/

    Parameters
    ----------
    data
        A CSV file or a workbook.
    out
        The folder for the model and its report.
    activation
        A spline basis (hermite, catmull-rom, bspline, linear) or a fixed function (tanh, relu, gelu, silu, sigmoid).
        By default hermite. With --area: a basis, relu, or by default table, which is any learned look-up table.
    test_fraction
        The share of the rows that is held out and only scored. By default 0.2; 0 keeps none.
    test
        A table of test rows, to use in place of a share of the data.
    seed
        Decides the split, the initial weights and the batches.
    force
        Replace an earlier run.
    json
        Print one JSON object.
    """
    from knotsmith.core.files import require_unused, write_folder
    from knotsmith.training.data.dataset import read_dataset
    from knotsmith.training.data.new_rows import learning_and_test

    settings = choose_training(
        asdict(network), activation, circuit.area, circuit.device, circuit.effort, circuit.teacher
    )
    is_front = isinstance(settings, AreaOptions) and len(settings.areas) > 1
    inner_files = [f"{area}/{name}" for area in circuit.area for name in RUN_FILES] if is_front else []
    require_unused(out, [*RUN_FILES, *inner_files], overwrite=force)
    dataset = read_dataset(data, **asdict(table), spelling=spelling)
    learning, held = learning_and_test(dataset, test_fraction, test, seed=seed, spelling=spelling)
    options = {"activation": activation, "test_fraction": test_fraction, "test": test, "seed": seed, "out": out}
    command = repeating_command(data, train, table, network, spelling, **asdict(circuit), **options)

    from knotsmith.training.delivery import deliver_circuits, deliver_float_network

    if isinstance(settings, AreaOptions):
        delivery = deliver_circuits(dataset, learning, held, settings, circuit.teacher, seed, command)
    else:
        delivery = deliver_float_network(dataset, learning, held, settings, seed, command)
    write_folder(out, delivery.files, owner="run", overwrite=force)
    what = f"the models in {out}, and their" if is_front else f"the model in {out}, and its"
    saved = f"Saved {what} report in {out / 'report.html'}."
    print_notes(dataset.notes)
    fields = delivery.fields | {"notes": dataset.notes, "out": str(out)}
    show("\n".join([dataset.task_sentence, delivery.summary, saved]), fields, as_json=json)
    if delivery.interrupted:
        raise KeyboardInterrupt


def repeating_command(
    data: Path,
    function: Callable[..., None],
    table: TableOptions,
    network: DescentOptions,
    spelling: Spelling,
    **others: Any,
) -> str:
    """The command that repeats this call, with the options that differ from their defaults."""
    defaults = asdict(TableOptions(target="")) | asdict(DEFAULT_DESCENT) | asdict(DEFAULT_CIRCUIT)
    defaults |= function.__kwdefaults__ or {}
    given = asdict(table) | asdict(network) | others
    changed = {name: value for name, value in given.items() if value != defaults[name]}
    return command_line([function.__name__, data], changed | spelling.given())
