"""`knotsmith predict`."""

from pathlib import Path
from typing import Annotated

from knotsmith.cli.output import print_notes, print_table, show
from knotsmith.cli.parameters import Reading, Several
from knotsmith.core.errors import InputError
from knotsmith.core.files import write_file
from knotsmith.core.spelling import UNSTATED
from knotsmith.training.folder import is_run


def predict(
    run: Path,
    data: Path,
    /,
    *,
    out: Path | None = None,
    keep: Annotated[tuple[str, ...], Several] = (),
    probabilities: bool = False,
    threshold: float | None = None,
    positive: str | None = None,
    spelling: Reading = UNSTATED,
    force: bool = False,
    json: bool = False,
) -> None:
    """Predict the target for each row of a table, in its own units or labels, as CSV.

    Example: knotsmith predict run/ new.csv --keep address --out prices.csv

    Parameters
    ----------
    run
        The folder that knotsmith train wrote.
    data
        A table with the columns that the model was trained on, in any order; with --no-header, in the same order.
    out
        Write the CSV to this file instead of standard output.
    keep
        Columns to copy in front of the predictions, such as an identifier.
    probabilities
        Add the probability of each class.
    threshold
        Predict a class wherever its probability is at least this, such as 0.2 to find more of a rare one.
    positive
        The class that the threshold is for. Of two, it is by default 1, yes or true, and otherwise the rarer.
    force
        Replace an existing file.
    json
        Print one JSON object.
    """
    from knotsmith.training.prediction import predict_table
    from knotsmith.training.run import load_run

    if is_run(data) and not is_run(run):
        raise InputError(f"The run comes first, and then the table: knotsmith predict {data} {run}")
    result = predict_table(
        load_run(run),
        data,
        keep=keep,
        with_probabilities=probabilities,
        threshold=threshold,
        positive=positive,
        spelling=spelling,
    )
    print_notes(result.notes)
    if out is not None:
        write_file(out, result.to_csv(), overwrite=force)
    if json:
        show("", result.to_fields(), as_json=True)
    elif out is None:
        print_table(result.to_csv())
    else:
        print(f"Wrote {len(result.predictions):,} predictions to {out}.")
