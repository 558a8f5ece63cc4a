"""What an importer gives back."""

from dataclasses import dataclass

from knotsmith.core.errors import InputError
from knotsmith.network.floating import FloatNetwork


class ShapeNeeded(InputError):
    """The model leaves a size of its input open, and no shape of a row was given."""


@dataclass(frozen=True)
class Imported:
    network: FloatNetwork
    notes: tuple[str, ...] = ()  # sentences for the user, such as that a final softmax was dropped
    named: bool = False  # the input names are the model's own, so a table's columns are matched to them by name
    classifier: bool = False  # the outputs are known to be one score for each class
