"""`knotsmith study`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from knotsmith.cli.output import print_notes, show
from knotsmith.cli.parameters import Reading, Several
from knotsmith.cli.train import DEFAULT_DESCENT, DescentOptions, TableOptions, repeating_command
from knotsmith.core.files import require_unused, write_folder
from knotsmith.core.spelling import UNSTATED
from knotsmith.core.stored import to_json
from knotsmith.training.settings import STUDIED, Settings


def study(
    data: Path,
    /,
    *,
    table: TableOptions,
    out: Path = Path("study"),
    activations: Annotated[tuple[str, ...], Several] = STUDIED,
    seeds: int = 10,
    equal_parameters: bool = False,
    network: DescentOptions = DEFAULT_DESCENT,
    test_fraction: float = 0.2,
    spelling: Reading = UNSTATED,
    force: bool = False,
    json: bool = False,
) -> None:
    """Compare standard, C1 and C2 activations on a table: test error, and the cost of training.

    Example: knotsmith study concrete.csv --target strength --out study/

    Parameters
    ----------
    data
        A CSV file or a workbook.
    out
        The folder for the results and their page.
    activations
        What to compare: spline bases, and any of tanh, relu, gelu, silu and sigmoid.
    seeds
        How many splits and initial weights to compare them on.
    equal_parameters
        Also widen each standard network until it has as many parameters as a spline network.
    test_fraction
        The share of the rows that each seed holds out and only scores.
    force
        Replace an earlier study.
    json
        Print one JSON object.
    """
    from knotsmith.training.data.dataset import read_dataset

    names = ("study.json", "report.html")
    settings = Settings(**asdict(network))
    require_unused(out, names, overwrite=force)
    dataset = read_dataset(data, **asdict(table), spelling=spelling)

    from knotsmith.study.comparison import FORMAT_VERSION, run_study
    from knotsmith.study.page import findings, study_page, study_text

    options: dict[str, Any] = {"activations": activations, "seeds": seeds, "equal_parameters": equal_parameters}
    result = run_study(dataset, settings, **options, test_fraction=test_fraction)
    command = repeating_command(data, study, table, network, spelling, **options, test_fraction=test_fraction, out=out)
    fields = result.to_fields() | {"findings": findings(result), "command": command}
    contents = to_json("study", FORMAT_VERSION, fields), study_page(result, command)
    write_folder(out, dict(zip(names, contents, strict=True)), owner="study", overwrite=force)
    print_notes(dataset.notes)
    text = f"{dataset.task_sentence}\n\n{study_text(result)}\nThe full report is {out / 'report.html'}."
    show(text, fields, as_json=json)
