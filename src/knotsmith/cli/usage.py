"""A command line that does not parse, explained in the terms of the slip that usually causes it."""

from collections.abc import Sequence

from cyclopts import App, CoercionError, CycloptsError, MissingArgumentError, UnknownOptionError

from knotsmith.cli.inputs import is_on_disk

_NUMBERS = {int: "a whole number", float: "a number"}


def explain(error: CycloptsError, app: App, commands: Sequence[str], words: Sequence[str]) -> str:
    command = words[0] if words and words[0] in commands else None
    cause = None
    if command is not None:
        if isinstance(error, UnknownOptionError):
            cause = _of_another_command(error.token.keyword or error.token.value, app, commands, command)
        elif isinstance(error, MissingArgumentError | CoercionError):
            cause = _swallowed_file(error, app[command], words) or _missing(error, words) or _not_a_number(error)
    return f"{cause or error} See {f'knotsmith {command} ' if command else ''}--help."


def _of_another_command(word: str, app: App, commands: Sequence[str], command: str) -> str | None:
    option = word.partition("=")[0]
    owners = [
        name for name in commands if any(option in each.names for each in app[name].assemble_argument_collection())
    ]
    return f"{option} is an option of {' and '.join(owners)}, not of {command}." if owners else None


def _swallowed_file(error: CycloptsError, command: App, words: Sequence[str]) -> str | None:
    """In `--area 500 data.csv` the option takes the file for a second area."""
    if isinstance(error, MissingArgumentError) and error.argument and error.argument.name.startswith("-"):
        return None
    lists = {
        name
        for each in command.assemble_argument_collection()
        if each.parameter.consume_multiple
        for name in each.names
    }
    option, values = "", 0  # the latest option, and how many words have followed it
    for word in words:
        option, values = (word, 0) if word.startswith("--") else (option, values + 1)
        if option in lists and values > 1 and is_on_disk(word):
            return f"{option} takes several values, and read {word} as one of them. Put {word} before the options."
    return None


def _missing(error: CycloptsError, words: Sequence[str]) -> str | None:
    """Only for an argument that was left out. Cyclopts explains one that was given too few values."""
    if not isinstance(error, MissingArgumentError) or error.argument is None or error.argument.name in words:
        return None
    return f"{words[0]} needs {error.argument.name}."


def _not_a_number(error: CycloptsError) -> str | None:
    if not isinstance(error, CoercionError) or error.token is None or error.target_type not in _NUMBERS:
        return None
    return f"{error.token.keyword} takes {_NUMBERS[error.target_type]}, and {error.token.value!r} is not one."
