"""Whether an integer network is close enough to its float one: overall, in typical rows, and for each class."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError
from knotsmith.network import codes
from knotsmith.network.classes import Classifier
from knotsmith.network.floating import FloatNetwork, Sums
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.quantizing.survey import WORST_ERROR, extreme_scale, spreads
from knotsmith.network.scores import HeldOut, Scores, nrmse

DEVIATION = 0.02  # of the outputs' spread, allowed by default
SHARE_OF_MODEL_ERROR = 0.3  # the same, for a model that errs by less itself; this raises its NRMSE by under 5%
LEAST_DEVIATION = 0.0003
CLASS_LOSS = 0.01  # stands in for `max_loss` by default
DETAIL_LOSS = 5  # a class, and the median error, may lose this many times what the whole may

_ROWS, _ROWS_OF_EACH_CLASS = 8192, 64
_MAX_PRODUCTS = 1 << 32  # spent on looking for the rows of rare classes
_NEAR_TIE = 0.002  # of the scores' spread: such a row has no class to lose
_FAILED = 1.3  # the excess of a check that has no measure
# Of a normal distribution: the deviations between its quartiles, and its deviation over its median absolute value.
_QUARTILE_RANGE, _PER_MEDIAN_ERROR = 1.349, 1.483


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a network will be given: typical rows, and the ends of each input's range, which may lie beyond them."""

    rows: Floats
    low: Floats
    high: Floats


class Miss(NamedTuple):
    excess: float  # the error as a multiple of that allowed; over 1 fails
    reason: str


class Closeness:
    def __init__(self, model: FloatNetwork, rows: Floats, test: HeldOut | None, classifier: Classifier | None) -> None:
        self.model, self.test = model, test
        if classifier is None and test is None and len(model.outputs) > 1:
            # Nothing says whether several outputs are scores for classes, so no class may be lost in case they are.
            classifier = Classifier(model.output_names)
        self.classifier = classifier
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows[: max(_ROWS, _MAX_PRODUCTS // max(model.weight_count, 1) if classifier else 0)]
        reference = _finite_outputs(model, rows, "calibration")
        kept = np.arange(len(rows)) < _ROWS
        if classifier:
            classes = classifier.classes(reference)
            for number in np.unique(classes):
                kept[np.flatnonzero(classes == number)[:_ROWS_OF_EACH_CLASS]] = True
        self.rows, self.reference = rows[kept], reference[kept]
        self.spread = spreads(self.reference)
        # A heavy tail makes the standard deviation far wider than the usual rows. A squashing curve, though, can put
        # most rows so close together that their differences mean nothing.
        last = model.layers[-1] if model.layers else None
        narrowest = self.spread / (4 if classifier or not isinstance(last, Sums) or last.curves else 1000)
        quartiles = np.ptp(np.quantile(self.reference, [0.25, 0.75], axis=0), axis=0) / _QUARTILE_RANGE
        self.usual_spread = np.where(quartiles > 0, quartiles.clip(narrowest, self.spread), self.spread)
        self.deviation = DEVIATION
        self.test_reference = self.reference if test is None else _finite_outputs(model, test.inputs, "test")
        if test and not test.classifier:
            own_error = test.score(self.test_reference)
            self.deviation = min(max(SHARE_OF_MODEL_ERROR * own_error, LEAST_DEVIATION), DEVIATION)

    @property
    def allowed(self) -> Floats:
        """The RMS error that each output may have by default."""
        return np.minimum(self.deviation * self.spread, DEVIATION * self.usual_spread)

    def by_default(self, network: IntegerNetwork) -> Miss:
        """The worst of the checks that need no targets."""
        outputs = _outputs(network, self.rows)
        errors = outputs - self.reference
        overall = _rms(errors / self.spread)
        usual = _rms(_PER_MEDIAN_ERROR * np.median(np.abs(errors), axis=0) / self.usual_spread)
        return max(
            Miss(overall / self.deviation, f"the outputs are off by {overall:.2%} of their spread"),
            Miss(usual / DEVIATION, f"typical rows are off by {usual:.2%} of their own spread"),
            self._classes(outputs, CLASS_LOSS),
        )

    def at_extremes(self, network: IntegerNetwork, rows: Floats) -> Miss:
        if not len(rows):
            return Miss(0, "")
        reference = self.model(rows)
        errors = np.abs(_outputs(network, rows) - reference) / extreme_scale(reference, self.reference)
        worst = float(np.sqrt(np.mean(errors**2, axis=1)).max())
        return Miss(worst / WORST_ERROR, f"an unusual row within the inputs' ranges is off by {worst:.0%}")

    def within_loss(self, network: IntegerNetwork, loss: float) -> Miss:
        """A fall in test accuracy, or a rise in test NRMSE as a share of itself."""
        assert self.test is not None
        test, outputs = self.test, _outputs(network, self.test.inputs)
        reference, fixed = test.score(self.test_reference), test.score(outputs)
        if (reference - fixed if test.classifier else (fixed - reference) / max(reference, 1e-12)) > loss + 1e-12:
            return Miss(_FAILED, f"the test {test.metric} is {fixed:.4f}, against {reference:.4f} in float")
        if test.classifier:
            return self._classes(_outputs(network, self.rows), loss)
        before, after = (np.median(np.abs(each - test.targets), axis=0) for each in (self.test_reference, outputs))
        is_worse = (after > (1 + DETAIL_LOSS * loss) * before + LEAST_DEVIATION * self.usual_spread).any()
        return Miss(_FAILED * is_worse, "the median test error rises")

    def _classes(self, outputs: Floats, loss: float) -> Miss:
        """For each class: the rows that it loses or gains, against those that the float network gives it."""
        if self.classifier is None:
            return Miss(0, "")
        scores = self.reference
        if scores.shape[1] == 1:
            scores = np.c_[scores, np.full(len(scores), self.classifier.threshold)]
        margins = np.ptp(np.partition(scores, -2, axis=1)[:, -2:], axis=1)
        before, after = self.classifier.classes(self.reference), self.classifier.classes(outputs)
        moved = (before != after) & (margins > _NEAR_TIE * self.spread.mean())
        counts = np.bincount(before, minlength=scores.shape[1])
        changes = np.bincount(np.r_[before[moved], after[moved]], minlength=len(counts))
        worst = int((changes - DETAIL_LOSS * loss * counts).argmax())
        reason = f"class {self.classifier.labels[worst]} gains or loses {changes[worst]:,} rows, of {counts[worst]:,}"
        return Miss(_FAILED * (changes[worst] > DETAIL_LOSS * loss * counts[worst]), reason)

    def scores(self, network: IntegerNetwork) -> Scores:
        """On the test rows, or else on the calibration rows."""
        test, reference = self.test, self.test_reference
        rows = self.rows if test is None else test.inputs
        outputs, saturated = _outputs(network, rows), codes.saturated(network, rows)
        in_range = nrmse(np.where(saturated[:, None], reference, outputs), reference)
        tested = () if test is None else (test.metric, test.score(reference), test.score(outputs))
        return Scores(len(rows), nrmse(outputs, reference), in_range, float(saturated.mean()), *tested)


def _finite_outputs(model: FloatNetwork, rows: Floats, kind: str) -> Floats:
    with np.errstate(all="ignore"):
        outputs = model(rows)
    if not np.isfinite(outputs).all():
        raise InputError(f"The model gives NaN or an infinity for some {kind} rows. Remove them, or fix the model.")
    return outputs


def _outputs(network: IntegerNetwork, rows: Floats) -> Floats:
    return codes.decode(network.output_formats, network(codes.encode(network.input_formats, rows)))


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
