"""The half of `knotsmith compile` that takes a whole network: a run folder or an ONNX file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from knotsmith.cli.inputs import is_on_disk, read_array
from knotsmith.cli.output import print_notes
from knotsmith.cli.parameters import Several
from knotsmith.core.command import flag
from knotsmith.core.errors import InputError
from knotsmith.core.spelling import Spelling
from knotsmith.training.folder import is_run, refuse_near_run

if TYPE_CHECKING:
    from knotsmith.network.design import NetworkDesign
    from knotsmith.network.options import NetworkOptions

_FOR_ONNX = ("calibration", "test", "target", "ignore")


@Parameter(name="*", group="A whole network")
@dataclass(frozen=True, kw_only=True)
class NetworkArguments:
    bits: int | None = None
    """The most bits that an input or an activation gets. By default each gets what keeps it close to the model."""
    max_loss: float | None = None
    """Find the fewest bits whose test error is within this loss of the float model's."""
    argmax: bool = False
    """Give a classifier's class number, in place of a score for each class."""
    calibration: Path | None = None
    """For an ONNX model: typical inputs, as a table with a column for each, or as a .npy array."""
    test: Path | None = None
    """For an ONNX model: a table of held-out rows to score it on."""
    target: str | None = None
    """The column of those tables that holds the answers, and so is no input."""
    ignore: Annotated[tuple[str, ...] | None, Several] = None
    """Other columns of those tables that are no inputs."""

    def given(self) -> dict[str, Any]:
        return {option: value for option, value in vars(self).items() if value is not None and value is not False}


def is_network(word: str) -> bool:
    if is_on_disk(word) and Path(word).is_dir():
        if not is_run(word):
            refuse_near_run(Path(word))
        return is_run(word)
    return word.lower().endswith(".onnx")


def network_design(path: Path, arguments: NetworkArguments, spelling: Spelling, **others: Any) -> "NetworkDesign":
    """`others` are the fields of `NetworkOptions` that a function takes too."""
    from knotsmith.network.options import NetworkOptions

    options = NetworkOptions(bits=arguments.bits, max_loss=arguments.max_loss, argmax=arguments.argmax, **others)
    if not path.is_dir():
        return _from_onnx(path, arguments, spelling, options)
    if misplaced := [option for option in arguments.given() if option in _FOR_ONNX] + list(spelling.given()):
        raise InputError(f"{flag(misplaced[0])} is for an ONNX model. The run {path} has its own rows: leave it out.")
    from knotsmith.training.hardware import compile_run
    from knotsmith.training.run import load_run

    return compile_run(load_run(path), options)


def _from_onnx(
    path: Path, arguments: NetworkArguments, spelling: Spelling, options: "NetworkOptions"
) -> "NetworkDesign":
    from knotsmith.network.driver import compile_imported
    from knotsmith.network.importers import ShapeNeeded, import_model

    if arguments.calibration is None:
        raise InputError(f"{path} needs typical inputs, to set the range of each value. Give --calibration rows.csv.")
    if arguments.test and arguments.target is None:
        raise InputError(f"--test needs the column of {arguments.test} that holds the answers. Give --target NAME.")
    if arguments.max_loss is not None and not arguments.test:
        raise InputError("--max-loss is measured on held-out rows. Give --test rows.csv and --target NAME.")
    if arguments.calibration.suffix.lower() == ".npy":
        rows = read_array(arguments.calibration)
        imported = import_model(path, rows.shape[1:])
    else:
        try:
            imported = import_model(path)
            width = len(imported.network.input_names)
            rows, _ = _read_rows(arguments.calibration, width, arguments, spelling, needs_answers=False)
        except ShapeNeeded:  # such as the length of a window, which the table then gives
            rows, _ = _read_rows(arguments.calibration, None, arguments, spelling, needs_answers=False)
            imported = import_model(path, (len(rows),) if isinstance(rows, dict) else rows.shape[1:])
    test = None
    if arguments.test:
        names = list(rows) if isinstance(rows, dict) else None
        width = len(imported.network.input_names)
        test = _read_rows(arguments.test, width, arguments, spelling, needs_answers=True, names=names)
    return compile_imported(imported, rows, options, test=test)


def _read_rows(
    path: Path,
    width: int | None,
    arguments: NetworkArguments,
    spelling: Spelling,
    *,
    needs_answers: bool,
    names: Sequence[str] | None = None,
) -> tuple[Any, Any]:
    """The inputs, by name if the table has names, and the answers if they are needed."""
    import numpy as np

    from knotsmith.tables import name_key, read_table

    table = read_table(path, expected=names or (), spelling=spelling)
    if names and table.has_header:
        columns = [table.find(name) for name in names]
    else:
        left_out = {table.find(name) for name in arguments.ignore or ()}
        # Calibration rows need not have the answers.
        is_listed = table.has_header and name_key(arguments.target or "") in map(name_key, table.names)
        is_spare = len(table.names) - len(left_out) > width if width else not table.has_header
        if arguments.target and (needs_answers or is_listed or is_spare):
            left_out.add(table.find(arguments.target))
        columns = [name for name in table.names if name not in left_out]
    if not columns or width not in (None, len(columns)):
        raise InputError(
            f"{path} has {len(columns):,} columns of inputs, and the model takes {width or 1:,}. Give "
            "them in the model's order, and name any others with --target and --ignore."
        )
    values = np.stack([table.numbers(column) for column in columns], axis=1)
    gaps = np.argwhere(np.isnan(values))
    if len(gaps):
        row, column = table.rows[gaps[0, 0]], columns[gaps[0, 1]]
        raise InputError(f"{path}, row {row}: column {column!r} has no value. Fill it, or remove the row.")
    answers = None
    if needs_answers and arguments.target:
        column = table.find(arguments.target)
        answers = table.numbers(column) if table.is_numeric(column) else np.asarray(table.labels(column))
    print_notes(table.notes)
    return dict(zip(names or columns, values.T, strict=True)) if table.has_header else values, answers
