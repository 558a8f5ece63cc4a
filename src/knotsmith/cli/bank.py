"""The part of `knotsmith compile` that makes a bank: from several words, or from a whole layer of a run or a model."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from knotsmith.cli.inputs import is_on_disk
from knotsmith.cli.targets import read_target
from knotsmith.core.command import command_line, flag
from knotsmith.core.errors import InputError
from knotsmith.core.options import BankOptions

if TYPE_CHECKING:
    from knotsmith.banks import Bank

MoreWords = Annotated[str, Parameter(help="More targets, which make a bank: one unit with a select port.")]


@Parameter(name="*", group="A bank of curves")
@dataclass(frozen=True, kw_only=True)
class BankRequest(BankOptions):
    reload: Path | None = None
    """The folder of an earlier bank with a RAM: keep its logic, and make new words for it from these targets."""


NO_BANK = BankRequest()


def bank_targets(words: tuple[str, ...], request: BankRequest, reading: dict[str, Any]) -> list[Any] | None:
    """What the words stand for, or None if they ask for no bank."""
    layers = [_read_layer(word, reading["activation"]) for word in words]
    if len(words) == 1 and request == NO_BANK and (layers[0] is None or layers[0].groups == 1):
        return None
    return [
        layer or read_target(word, **_reading_for(word, words, reading))
        for word, layer in zip(words, layers, strict=True)
    ]


def compile_bank(
    words: tuple[str, ...],
    targets: list[Any],
    request: BankRequest,
    reading: dict[str, Any],
    options: dict[str, Any],
    out: Path,
) -> "Bank":
    """`options` are those of the others that were given."""
    from knotsmith import banks
    from knotsmith.hardware import design_file

    chosen = {name: value for name, value in asdict(request).items() if name != "reload"}
    if request.reload is None:
        if "input" not in options or "output" not in options:
            raise InputError("Give --input and --output, as in --input s12.8 --output s12.8.")
        bank = banks.compile_bank(targets, **chosen, **options)
        return replace(bank, command=bank.repeating(words, BankOptions(**chosen), **reading))
    name = options.pop("name", None)
    if given := [*options, *(option for option, value in chosen.items() if value != getattr(NO_BANK, option))]:
        raise InputError(f"{flag(given[0])} is fixed by the bank that --reload names. Leave it out.")
    saved = design_file(request.reload, name)
    if out.resolve() == saved.resolve().parent:
        raise InputError(f"{saved} is an input of this command, so even --force keeps it. Choose another --out.")
    command = command_line(["compile", *words], reading | {"reload": request.reload, "name": name})
    return replace(banks.Bank.load(saved).reloaded(targets), command=command)


def _reading_for(word: str, words: tuple[str, ...], reading: dict[str, Any]) -> dict[str, Any]:
    """Among files, options such as --columns leave the names and formulas alone."""
    return {} if any(map(is_on_disk, words)) and not is_on_disk(word) else reading


@dataclass(frozen=True)
class _RunLayer:
    """A hidden layer of a run, with what a bank needs of a spline layer. Each channel has its own curve."""

    run: Any
    layer: int

    @property
    def channels(self) -> int:
        return self.run.perceptron.widths[1 + self.layer]

    groups = channels

    def curve(self, channel: int) -> Any:
        return self.run.curve(f"{self.layer}:{channel}")


def _read_layer(word: str, activation: str | None) -> Any:
    """The layer that `--activation LAYER`, with no channel, picks from a run or a model; else None."""
    if ":" in (activation or "") or not is_on_disk(word):
        return None
    from knotsmith.functions import canonical_name
    from knotsmith.splines.checkpoint import is_checkpoint, read_layer

    if canonical_name(word) and activation is None:
        return None
    if is_checkpoint(Path(word)):
        return read_layer(word, activation and activation.strip())
    if activation is None or not Path(word).is_dir():
        return None
    from knotsmith.training.run import load_run

    run = load_run(word)
    run.curve(f"{activation}:0")  # Refuses a layer that the run does not have, and lists those that it has.
    return _RunLayer(run, int(activation))
