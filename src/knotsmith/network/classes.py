"""From a classifier's scores to its class: in Python, and as a last step of the integer network."""

import math
from dataclasses import dataclass, replace

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError
from knotsmith.core.format import Format
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.neuron import Clip, Largest, Neuron, Term


@dataclass(frozen=True)
class Classifier:
    """The class is that of the first largest output. A lone output means class 1 when it is above `threshold`."""

    labels: tuple[str, ...]
    threshold: float = 0.0
    is_decided: bool = False  # the network's one output is the class number itself

    def classes(self, outputs: Floats) -> Ints:
        """From real outputs, (..., outputs)."""
        if self.is_decided:
            return outputs[..., 0].astype(np.int64)
        return outputs.argmax(axis=-1) if outputs.shape[-1] > 1 else (outputs[..., 0] > self.threshold).astype(np.int64)

    def first_code_above(self, form: Format) -> int:
        """The least code of a lone output that means class 1; one past the format's if none does."""
        place = min(max(self.threshold / form.scale + form.zero_point, form.min_code - 1), form.max_code)
        near = math.floor(place)
        return next((code for code in (near, near + 1) if form.decode(code) > self.threshold), near + 2)

    def decided(self, network: IntegerNetwork) -> IntegerNetwork:
        """The network with the class number as its only output."""
        forms = network.output_formats
        last: Neuron | Largest = Largest(network.outputs, position=True)
        if len(forms) == 1:
            last = Neuron((Term(network.outputs[0], 1),), 1 - self.first_code_above(forms[0]), unit=Clip(0, 1))
        elif len({(form.scale, form.zero_point) for form in forms}) > 1:
            raise InputError("The outputs have different formats, so they are not a classifier's. Leave out argmax.")
        result = Format((max(len(forms), 2) - 1).bit_length(), signed=False)
        return replace(
            network, neurons=(*network.neurons, last), outputs=(len(network.ranges),), output_formats=(result,)
        )


def classifier_for_argmax(classifier: Classifier | None) -> Classifier:
    if classifier is None:
        raise InputError("argmax picks a class, and this network predicts a number. Leave argmax out.")
    return classifier
