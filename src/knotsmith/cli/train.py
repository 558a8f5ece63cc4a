"""`knotsmith train`, and the options that it shares with `knotsmith study`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from knotsmith.cli.output import print_notes, show
from knotsmith.cli.reading import Reading
from knotsmith.core.command import command_line
from knotsmith.core.spelling import UNSTATED, Spelling
from knotsmith.training.settings import Settings

Several = Parameter(consume_multiple=True, show_default=lambda values: " ".join(map(str, values)) or "none")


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
class NetworkOptions:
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


DEFAULT_NETWORK = NetworkOptions()


def train(
    data: Path,
    /,
    *,
    table: TableOptions,
    out: Path = Path("run"),
    activation: str = Settings.activation,
    network: NetworkOptions = DEFAULT_NETWORK,
    test_fraction: float | None = None,
    test: Path | None = None,
    seed: int = 0,
    spelling: Reading = UNSTATED,
    force: bool = False,
    json: bool = False,
) -> None:
    """Train a network with learned activations on a table, and report its error on held-out rows.

    Example: knotsmith train houses.csv --target price --out run/

    Parameters
    ----------
    data
        A CSV file or a workbook.
    out
        The folder for the model and its report.
    activation
        A spline basis (hermite, catmull-rom, bspline, linear) or a fixed function (tanh, relu, gelu, silu, sigmoid).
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
    from knotsmith.core.files import require_unused
    from knotsmith.training.data.dataset import read_dataset
    from knotsmith.training.data.new_rows import learning_and_test
    from knotsmith.training.run import FILES

    settings = Settings(activation=activation, **asdict(network))
    require_unused(out, FILES, overwrite=force)
    dataset = read_dataset(data, **asdict(table), spelling=spelling)
    learning, held = learning_and_test(dataset, test_fraction, test, seed=seed, spelling=spelling)

    from knotsmith.training.assessment import assess
    from knotsmith.training.learn import learn
    from knotsmith.training.reporting.page import run_page

    run, history = learn(learning.features, learning.target, settings, classify=dataset.classify, seed=seed)
    if run.record["ending"] == "interrupted" and run.record["best_step"] == 0:
        raise KeyboardInterrupt
    run = run.tested(run.encoding.encode(held.features), run.target.encode(held.target))
    assessment = assess(run.network, run.encoding, run.target, learning, held)
    run = replace(run, record=run.record | assessment.fields())
    options = {"activation": activation, "test_fraction": test_fraction, "test": test, "seed": seed, "out": out}
    command = repeating(data, train, table, network, spelling, **options)
    run.save(out, report=run_page(run, assessment, dataset, history, command), overwrite=force)
    saved = f"Saved the model in {out}, and its report in {out / 'report.html'}."
    print_notes(dataset.notes)
    fields = run.fields() | {"notes": dataset.notes, "out": str(out)}
    show("\n".join([dataset.task_sentence, run.summary(), saved]), fields, as_json=json)
    if run.record["ending"] == "interrupted":
        raise KeyboardInterrupt


def repeating(
    data: Path, function: Any, table: TableOptions, network: NetworkOptions, spelling: Spelling, **others: Any
) -> str:
    """The command that repeats this call, with the options that differ from their defaults."""
    defaults = asdict(TableOptions(target="")) | asdict(DEFAULT_NETWORK) | function.__kwdefaults__
    given = asdict(table) | asdict(network) | others
    changed = {name: value for name, value in given.items() if value != defaults[name]}
    return command_line([function.__name__, data], changed | spelling.given())
