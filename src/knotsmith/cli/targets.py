"""A command-line word as a target: a catalogue name, else an existing path, else a formula."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, Token

from knotsmith.cli.inputs import is_on_disk
from knotsmith.cli.output import print_notes
from knotsmith.core.command import flag
from knotsmith.core.errors import InputError
from knotsmith.core.spelling import Spelling
from knotsmith.training.folder import is_run, refuse_near_run

if TYPE_CHECKING:
    from knotsmith.core.target import Target


def _ends(_type: object, tokens: Sequence[Token]) -> tuple[float, float]:
    from knotsmith.functions import read_domain

    return read_domain([token.value for token in tokens])


Domain = Annotated[tuple[float, float] | None, Parameter(allow_leading_hyphen=True, converter=_ends)]
Word = Annotated[
    str,
    Parameter(
        help="A name such as gelu, a formula in x, a CSV or Excel file of samples, a saved curve, run or model.",
        allow_leading_hyphen=True,
    ),
]
Activation = Annotated[
    str | None,
    Parameter(help="For a run or a model: the learned curve, as LAYER:CHANNEL. compile also takes a whole LAYER."),
]
Columns = Annotated[
    tuple[str, str] | None, Parameter(help="For a file of samples: x and y, by name or number. By default x is first.")
]
Interpolation = Annotated[
    str | None, Parameter(help="For a file of samples: what lies between the rows, linear (default) or monotone-cubic.")
]


def read_target(word: str, *, interpolation: str | None = None, **choices: Any) -> "Target":
    """`choices` are the options that pick the target out of a file or a folder."""
    from knotsmith.functions import as_target

    return as_target(_read_word(word, **choices), interpolation)


def _read_word(
    word: str, *, activation: str | None = None, columns: tuple[str, str] | None = None, **spelling: Any
) -> "Target":
    from knotsmith.functions import Curve, Samples, as_target, canonical_name
    from knotsmith.splines.checkpoint import is_checkpoint, read_curve

    path = Path(word)
    for_table = ["columns", *spelling] if columns else list(spelling)
    # A path option settles it for a folder or file that shares a function's name.
    named = canonical_name(word) and not (activation or columns)
    exists = not named and is_on_disk(word)
    if exists and not is_run(path):
        refuse_near_run(path)
    if exists and not for_table and is_checkpoint(path):
        return Curve(read_curve(path, activation), f"{path.resolve().stem} {activation or 'spline'}")
    is_folder = exists and path.is_dir()
    is_table = exists and not is_folder and path.suffix.lower() != ".json"
    if not exists and not named and _looks_like_a_path(word):
        raise InputError(f"{word} does not exist. Check the path, or give a function's name or a formula in x.")
    if activation is not None and not is_folder:
        raise InputError(f"--activation picks a curve from a run or a model, and {word!r} is neither. Check the path.")
    if for_table and not is_table:
        raise InputError(f"{flag(for_table[0])} applies to a file of samples, and {word!r} is not one. Drop it.")

    if is_folder:
        from knotsmith.training.run import load_run

        run = load_run(path)
        if activation is None:
            raise InputError(f"{word} is a trained run. Pick one of its curves with --activation, such as 0:0.")
        return Curve(run.curve(activation), f"{path.resolve().name} {activation}")
    if is_table:
        from knotsmith.tables import read_samples

        samples = read_samples(path, columns=columns, spelling=Spelling(**spelling))
        chosen = f"x is the column {samples.names[0]!r} and y is {samples.names[1]!r}. --columns X Y chooses otherwise."
        print_notes(samples.notes if columns else [*samples.notes, chosen])
        return Samples.sorted(samples.x, samples.y, path.name, samples.rows)
    if exists:
        from knotsmith.fitting import load

        return Curve(load(path), path.name)
    return as_target(word)


def _looks_like_a_path(word: str) -> bool:
    """An extension, or a slash that cannot be a division."""
    if re.search(r"\.[A-Za-z]\w{1,7}$", word) and not word.lower().endswith(".pi"):
        return True
    parts = re.split(r"[/\\]", word)
    plain = re.fullmatch(r"[\w.~:/\\ -]+", word) and len(parts) > 1
    return bool(plain) and not all(re.fullmatch(r"(?i)(x|pi|e|[\d. -])+", part) and part.strip(".") for part in parts)
