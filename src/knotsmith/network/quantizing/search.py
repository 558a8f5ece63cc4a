"""The search for the coarsest integer network that is close enough to its float one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knotsmith import compiler
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format
from knotsmith.core.progress import progress
from knotsmith.network.codes import saturated
from knotsmith.network.firmware.curves import compact_curve
from knotsmith.network.floating import Activation
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.neuron import Neuron
from knotsmith.network.quantizing.closeness import Calibration, Closeness, Miss
from knotsmith.network.quantizing.codings import Codings
from knotsmith.network.quantizing.quantize import quantize
from knotsmith.network.quantizing.survey import survey_of
from knotsmith.network.scores import Scores

# A budget is the outputs' mean squared error from rounding, where 1 is what `Closeness.allowed` gives.
_FIRST_BUDGET, _FIRST_BUDGET_FOR_A_LOSS, _LAST_BUDGET = 2.0, 256.0, 2.0**-20
_FOR_EXTREMES = 2.0**-6  # how much further the budget falls for the sake of unusual rows alone: three bits
_MAX_CAUTION = 8
_BESIDE_THE_LIMIT = 0.5  # with a limit on the bits: the budget, as a multiple of the error that the limit forces


class Quantized(NamedTuple):
    network: IntegerNetwork
    trials: dict[int, Scores]  # by their widest input or activation
    notes: list[str]


def quantized(
    closeness: Closeness, calibration: Calibration, bits: int | None, max_loss: float | None, device: str
) -> Quantized:
    """The coarsest network within `max_loss`; else the best with `bits`; else the coarsest that is close."""
    with progress("Quantising") as advance:
        search = _Search(closeness, calibration, bits, device, advance)
        floor = max(_BESIDE_THE_LIMIT * search.codings.harm_at_limit * bool(bits), _LAST_BUDGET**2)
        if max_loss is not None:
            network = search.within_loss(max_loss, max(floor, _LAST_BUDGET))
        else:
            network = search.attempt(floor, is_draft=False) if bits else search.by_default()
    return Quantized(network, search.trials, [*search.notes(network)])


def widest(network: IntegerNetwork) -> int:
    """The most bits that an input or an activation has."""
    clips = (neuron.clip for neuron in network.neurons if isinstance(neuron, Neuron))
    return max([form.bits for form in network.input_formats] + [(c.high - c.low).bit_length() for c in clips if c])


class _Search:
    def __init__(
        self, closeness: Closeness, calibration: Calibration, bits: int | None, device: str, advance: Callable[[], None]
    ) -> None:
        self.closeness, self.device, self.advance = closeness, device, advance
        ends = calibration.low, calibration.high
        self.survey = survey_of(closeness.model, closeness.rows, *ends, closeness.allowed, covers=bits is None)
        self.codings = Codings(self.survey, bits)
        self.trials: dict[int, Scores] = {}
        self.shortfall = ""
        self.caution = 1.0  # see `quantize`
        self._has_stand_ins = False

    def attempt(self, budget: float, *, is_draft: bool) -> IntegerNetwork:
        """A draft has quick stand-ins for its curves' circuits."""
        self._has_stand_ins, price = False, budget / self.codings.noise
        self.advance()
        codings = self.codings.at(price, self._stand_in if is_draft else self._compiled)
        return quantize(self.survey, codings, price, self.caution)

    def checked(self, budget: float, check: Callable[[IntegerNetwork], Miss]) -> tuple[IntegerNetwork, Miss]:
        """If the check passes, the network is the real one."""
        network = self.attempt(budget, is_draft=True)
        if (miss := check(network)).excess <= 1 and self._has_stand_ins:
            network = self.attempt(budget, is_draft=False)
            miss = check(network)
        return network, miss

    def by_default(self) -> IntegerNetwork:
        budget, usual_rows_passed_at, usual, extreme = _FIRST_BUDGET, 0.0, Miss(0, ""), Miss(0, "")

        def check(network: IntegerNetwork) -> Miss:
            nonlocal usual_rows_passed_at, usual, extreme
            usual = self.closeness.by_default(network)
            extreme = self.closeness.at_extremes(network, self._extreme_rows(network))
            if usual.excess <= 1:
                usual_rows_passed_at = usual_rows_passed_at or budget
            # At a jump in a curve no width is enough, so unusual rows are not pursued for ever.
            return usual if budget < _FOR_EXTREMES * usual_rows_passed_at else max(usual, extreme)

        while True:
            network, miss = self.checked(budget, check)
            if miss.excess <= 1:
                self.shortfall = extreme.reason if extreme.excess > 1 else ""
                return network
            # Unusual rows mostly need finer weights, which cost less than finer everything.
            if extreme.excess > 1 and self.caution < _MAX_CAUTION:
                self.caution, miss = 2 * self.caution, usual
            if miss.excess > 1:
                budget /= min(max(1.05 * miss.excess, 1.15), 4) ** 2
            if budget < _LAST_BUDGET:
                raise InfeasibleError(
                    f"No widths bring the hardware close to the model: at {widest(network)} bits {miss.reason}. Take "
                    "the logarithm of inputs that span many decades, or give bits to get the best of that width."
                )

    def _extreme_rows(self, network: IntegerNetwork) -> Floats:
        """A flag or a count takes only its own steps, and no width helps a row that a narrowed range leaves out."""
        rows = self.survey.extreme_rows.copy()
        for column, (form, exact) in enumerate(zip(network.input_formats, self.codings.lattices, strict=True)):
            if form is exact:
                rows[:, column] = form.decode(form.encode(rows[:, column]))
        if not self.codings.is_narrowed.any():
            return rows
        return rows[~saturated(network, rows)]

    def within_loss(self, loss: float, last_budget: float) -> IntegerNetwork:
        budget = max(_FIRST_BUDGET_FOR_A_LOSS, last_budget)
        while True:
            network, miss = self.checked(budget, lambda network: self.closeness.within_loss(network, loss))
            self.trials.pop(widest(network), None)  # so that the last trial is listed last
            self.trials[widest(network)] = self.closeness.scores(network)
            if miss.excess <= 1:
                return network
            if budget <= last_budget:
                raise InfeasibleError(
                    f"No width up to {self.codings.bits or widest(network)} bits keeps the loss within {loss:g}: "
                    f"{miss.reason}. Allow a larger loss{', or more bits' * bool(self.codings.bits)}."
                )
            budget = max(budget / 2, last_budget)

    def notes(self, network: IntegerNetwork) -> list[str]:
        names, notes = self.closeness.model.input_names, []
        read = set(network.read_inputs)
        is_constant = np.ptp(self.codings.ends[:, : len(names)], axis=0) == 0
        for constant, reason in ((True, "constant in calibration"), (False, "of too little effect on the outputs")):
            if dropped := [name for i, name in enumerate(names) if i not in read and is_constant[i] == constant]:
                notes.append(f"Inputs left out as {reason}: {_listed(dropped)}.")
        narrowed = np.flatnonzero(self.codings.is_narrowed.any(axis=0))
        if len(narrowed):
            inputs = [names[number] for number in narrowed if number < len(names)]
            neurons = len(narrowed) - len(inputs)
            parts = [_listed(inputs)] * bool(inputs) + [f"{neurons:,} neuron{'s' * (neurons > 1)}"] * bool(neurons)
            way_out = " Leave out bits to cover them." * bool(self.codings.bits)
            notes.append(f"Unusual rows within the calibrated ranges saturate {' and '.join(parts)}.{way_out}")
        if self.shortfall:
            notes.append(f"More bits would not mend this: {self.shortfall}, as happens at a jump in a curve.")
        return notes

    def _compiled(self, curve: Activation, source: Format, result: Format) -> Circuit:
        self.advance()
        if self.device == "cpu":
            return compact_curve(curve, source, result)
        return compiler.compile(curve, source, result, device=self.device, effort="quick", name="curve").circuit

    def _stand_in(self, curve: Activation, source: Format, result: Format) -> Circuit:
        """A table that errs about as much as a faithful circuit does."""
        self._has_stand_ins = True
        x, noise = graph.port(source), np.random.default_rng(0).uniform(-0.5, 0.5, 1 << source.bits)
        words = result.encode(curve(source.decode(source.codes())) + noise * result.scale)
        return Circuit((x,), (graph.table(x, words),), (source,), (result,))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:20]) + f" and {len(names) - 20:,} more" * (len(names) > 20)
