"""Compiling a model's activations, and putting the compiled units in their places."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import nn

from knotsmith.core.errors import InputError
from knotsmith.core.format import Format
from knotsmith.core.names import default_name
from knotsmith.core.progress import progress
from knotsmith.core.target import Target
from knotsmith.functions import BlackBox, Curve, as_target
from knotsmith.nn.compiled import Compiled, require_words
from knotsmith.nn.replace.sites import CallSite, find_sites, match_sites, mend_transformers
from knotsmith.nn.replace.splines import Skipped, check_model
from knotsmith.nn.spline import Spline

if TYPE_CHECKING:
    from knotsmith.compiler import Design


@dataclass(frozen=True, repr=False)
class CompiledActivations:
    """What `compile_activations` put in, by each activation's name in the model, and what it left."""

    units: Mapping[str, Compiled]
    designs: Mapping[str, "tuple[Design, ...]"]  # one for each channel, or one for all
    skipped: tuple[Skipped, ...]

    @property
    def saturated_share(self) -> float:
        """Over the inputs of all units together, since `reset_counts`."""
        saturated, seen = map(sum, zip(*(unit.counts.tolist() for unit in self.units.values()), strict=True))
        return saturated / max(seen, 1)

    def reset_counts(self) -> None:
        for unit in self.units.values():
            unit.reset_counts()

    def __repr__(self) -> str:
        lines = [f"Compiled {len(self.units)}"]
        for name, designs in self.designs.items():
            first, worst = designs[0], max(designs, key=_nearness_to_bound).worst_error
            lines.append(
                f"  {name}: {first.target}{f' on {len(designs)} channels' * (len(designs) > 1)}, {first.input} -> "
                f"{first.output}, error {worst}, {self.units[name].saturated_share:.3%} of inputs saturated"
            )
        if self.skipped:
            lines += [f"Left {len(self.skipped)}", *(f"  {item}" for item in self.skipped)]
        return "\n".join(lines)


def _nearness_to_bound(design: "Design") -> float:
    return design.errors.closest.share if design.errors.closest else design.max_error_ulp


def compile_activations(
    model: nn.Module, input: str | Format, output: str | Format, *, exclude: str | Sequence[str] = (), **options: Any
) -> CompiledActivations:
    """Compile each activation and `Spline` of the model, and replace it in place with a `Compiled` unit.

    Activations that agree on every input code share one design. `exclude` holds names or shell patterns of those to
    leave, and `options` go to `knotsmith.compile`. After an error the model is unchanged.
    """
    from knotsmith.compiler import compile

    check_model(model)
    input, output = Format.parse(input), Format.parse(output)
    sites = [*find_sites(model), *_spline_sites(model)]
    excluded = match_sites(sites, exclude)
    targets = {site: _targets(site) for site in sites if site not in excluded}
    reasons = {site: "is excluded" if site in excluded else site.obstacle for site in sites}
    skipped = tuple(Skipped(site.name, site.kind, reasons[site]) for site in sites if not targets.get(site))
    targets = {site: functions for site, functions in targets.items() if functions}
    if not targets:
        raise InputError(
            "The model has no activation left to compile. One that forward() calls as a function, such as F.relu, "
            "cannot be replaced: hold it in a module."
        )
    require_words(max(len(set(map(id, functions))) for functions in targets.values()) << input.bits)

    x = input.decode(input.codes())
    by_values: dict[bytes, Design] = {}
    uses: Counter[str] = Counter()  # of each name, so that the designs can share a folder and a chip
    designs, units = {}, {}
    with progress("Compiling activations", sum(map(len, targets.values()))) as advance:
        for site, functions in targets.items():
            found = []
            for function in functions:
                if (key := function(x).tobytes()) not in by_values:
                    stem = options.get("name") or default_name(function.name)
                    uses[stem] += 1
                    named: dict[str, Any] = options | {"name": stem if uses[stem] == 1 else f"{stem}_{uses[stem]}"}
                    by_values[key] = compile(function, input, output, **named)
                found.append(by_values[key])
                advance()
            dim = site.original.dim if isinstance(site.original, Spline) else site.leak.dim if site.leak else 1
            designs[site.name] = tuple(found)
            units[site.name] = Compiled(found, dim=dim, targets=functions, inplace=site.overwrites)
    for site in targets:
        like = next(site.parent.parameters(), None)
        site.put(units[site.name].to(None if like is None else like.device).train(site.parent.training))
    mend_transformers(model)
    return CompiledActivations(units, designs, skipped)


def _spline_sites(model: nn.Module) -> Iterator[CallSite]:
    for name, parent in model.named_modules():
        for attribute, held in parent._modules.items():
            if isinstance(held, Spline):
                yield CallSite(f"{name}.{attribute}".lstrip("."), parent, attribute, held, None, held.inplace)


def _targets(site: CallSite) -> list[Target]:
    """One for each channel, or one for all; none for an activation that cannot be replaced."""
    held = site.original
    if isinstance(held, Spline):
        run = held.channels // held.groups
        curves: list[Target] = [Curve(held.curve(group * run), "spline") for group in range(held.groups)]
        return [curve for curve in curves for _ in range(run)] if held.groups > 1 else curves
    if site.leak:
        return [as_target(f"leaky_relu(x, slope={slope!r})") for slope in site.leak.slopes.tolist()]
    return [BlackBox(site.kind, site.function)] if site.function else []
