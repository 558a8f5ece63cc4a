"""`knotsmith train`, and the options that it shares with `knotsmith study`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from knotsmith.cli.output import print_notes, show
from knotsmith.core.command import command_line
from knotsmith.training.settings import Settings

Several = Parameter(consume_multiple=True, show_default=lambda values: " ".join(map(str, values)) or "none")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TableOptions:
    target: str
    """The column to predict."""
    task: str = "auto"
    """regression, classification, or auto, which decides from the target and says so."""
    categorical: Annotated[tuple[str, ...], Several] = ()
    """Columns to read as labels even if they look like numbers."""
    ignore: Annotated[tuple[str, ...], Several] = ()
    """Columns to leave out."""
    decimal: str | None = None
    """The decimal mark, . or , for a file whose numbers leave it in doubt."""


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
    test_fraction: float = 0.2,
    seed: int = 0,
    force: bool = False,
    json: bool = False,
) -> None:
    """Train a network with learned activations on a table, and report its error on held-out rows.

    Example: knotsmith train houses.csv --target price --out run/

    Parameters
    ----------
    data
        A CSV file or a workbook with a header row.
    out
        The folder for the model and its report.
    activation
        A spline basis (hermite, catmull-rom, bspline, linear) or a fixed function (tanh, relu, gelu, silu, sigmoid).
    test_fraction
        The share of the rows that is held out and only scored.
    seed
        Decides the split, the initial weights and the batches.
    force
        Replace an earlier run.
    json
        Print one JSON object.
    """
    from knotsmith.core.files import require_unused
    from knotsmith.training.data.dataset import read_dataset
    from knotsmith.training.reporting.page import run_page, verdict
    from knotsmith.training.run import FILES

    settings = Settings(activation=activation, **asdict(network))
    require_unused(out, FILES, overwrite=force)
    dataset = read_dataset(data, **asdict(table))
    learning, test = dataset.split(test_fraction, seed)

    from knotsmith.training.learn import learn

    x, y = dataset.features, dataset.target
    run, history = learn(x.iloc[learning], y.iloc[learning], settings, classify=dataset.classify, seed=seed)
    if run.record["ending"] == "interrupted" and run.record["best_step"] == 0:
        raise KeyboardInterrupt
    run = run.tested(run.encoding.encode(x, test), run.target.encode(y.iloc[test]))
    command = repeating(
        data, train, table, network, activation=activation, test_fraction=test_fraction, seed=seed, out=out
    )
    run.save(out, report=run_page(run, dataset, history, command), overwrite=force)
    lines = [
        f"Task: {dataset.task} ({dataset.reason}).",
        *verdict(run),
        f"Saved the model in {out}, and its report in {out / 'report.html'}.",
    ]
    fields = {"task": dataset.task, **run.fields(), "features": list(dataset.features), "notes": dataset.notes}
    print_notes(dataset.notes)
    show("\n".join(lines), fields | {"out": str(out)}, as_json=json)
    if run.record["ending"] == "interrupted":
        raise KeyboardInterrupt


def repeating(data: Path, function: Any, table: TableOptions, network: NetworkOptions, **others: Any) -> str:
    """The command that repeats this call, with the options that differ from their defaults."""
    defaults = asdict(TableOptions(target="")) | asdict(DEFAULT_NETWORK) | function.__kwdefaults__
    given = asdict(table) | asdict(network) | others
    return command_line([function.__name__, data], {name: v for name, v in given.items() if v != defaults[name]})
