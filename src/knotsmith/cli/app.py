"""The list of commands, and the one place where errors become a line and an exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from knotsmith.cli.inputs import input_files
from knotsmith.cli.output import escape_unprintable
from knotsmith.cli.usage import explain
from knotsmith.core.command import unescaped
from knotsmith.core.errors import KnotsmithError
from knotsmith.core.files import protecting

COMMANDS = ("train", "predict", "study", "fit", "compile", "table")

app = App(
    name="knotsmith",
    help="Learn an activation function, then compile it to small, verified hardware.\n\n"
    "Example: knotsmith compile sigmoid --input s12.8 --output u12.12 --out build/",
    help_format="plaintext",  # Markdown would load a highlighter, and double the start-up time.
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for _name in COMMANDS:
    app.command(getattr(import_module(f"knotsmith.cli.{_name}"), _name))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if arguments is None:
        _collect_less_garbage()
    words = sys.argv[1:] if arguments is None else arguments
    try:
        escape_unprintable()
        words = unescaped(words)
        command, bound, _ = app.parse_args(words, exit_on_error=False, print_error=False)
        with protecting(input_files(bound)):
            command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has left, as `head` does. Python would try the flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except CycloptsError as error:
        return _fail(explain(error, app, COMMANDS, words), 2)
    except KnotsmithError as error:
        return _fail(str(error), 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        way_out = "pip install torch, or in knotsmith's folder, pip install '.[torch]'"
        return _fail(f"This command needs torch, from the torch extra. Run {way_out}", 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    return 0


def _collect_less_garbage() -> None:
    """Only for a process of the command's own.

    Imports make hundreds of thousands of objects that live to the end. Python's collector would walk them again and
    again, and several times more at exit, which can take a fifth of a short command.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _fail(message: str, status: int) -> int:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    return status
