"""`compile_network`: from a user's model and some of its inputs to a checked design."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from knotsmith.core.arrays import Floats, as_array
from knotsmith.core.errors import InputError, require_choice
from knotsmith.network.classes import Classifier, classifier_for_argmax
from knotsmith.network.design import NetworkDesign
from knotsmith.network.floating import FloatNetwork, Sums
from knotsmith.network.importers import Imported, import_model
from knotsmith.network.options import NetworkOptions
from knotsmith.network.quantizing.closeness import Calibration, Closeness
from knotsmith.network.quantizing.search import quantized, widest
from knotsmith.network.rows import as_finite, as_rows, by_name, labels_of
from knotsmith.network.scores import HeldOut

MIN_CALIBRATION_ROWS = 8

_CALIBRATION = "the calibration inputs"


def compile_network(
    model: Any,
    calibration: Any = None,
    bits: int | None = None,
    *,
    test: tuple[Any, Any] | None = None,
    metric: str | None = None,
    max_loss: float | None = None,
    argmax: bool = False,
    device: str | None = None,
    clock: float | None = None,
    stages: int | None = None,
    name: str = "network",
    input_names: Sequence[str] | None = None,
    **ports: Any,
) -> NetworkDesign:
    """Compile a trained network to one integer circuit, and to C.

    By default each value gets as many bits as keep the hardware close to the model, for any row within the ranges of
    the calibration columns.

    Args:
        model: an `nn.Module`, an ONNX path or model, a scikit-learn MLP or pipeline, or one of our estimators.
        calibration: typical inputs, a row each. A data frame's columns name the inputs. An estimator that was
            trained for area is a circuit already, and needs none.
        bits: instead, the most that an input or an activation gets. Rare extremes may then saturate.
        test: held-out `(inputs, targets)`, scored in float and in fixed point.
        metric: "accuracy" or "nrmse"; by default the first if the targets are one class a row for several outputs.
        max_loss: instead, take the fewest bits at which test accuracy falls by no more than this, or NRMSE rises by no
            more than this share of itself.
        argmax: give the class number, in place of a score for each class.
        device: "lut4", "lut6", "asic", "blocks" or "cpu", as for a function. By default the one that the model was
            trained for, or else "lut4".
        clock: in MHz. Gives the fewest flip-flops that meet it, by the delay model of an iCE40 HX.
        stages: clocks from input to output; by default 0, which is combinational, or as many as `clock` needs.
        name: of the module, the entity and the C function.
        input_names: for the ports' elements, where neither the model nor the calibration rows have names.
        ports: `interface`, `lanes` and `serial`, as for a function.
    """
    options = NetworkOptions(
        bits=bits, max_loss=max_loss, argmax=argmax, device=device, clock=clock, stages=stages, name=name, **ports
    )
    model = getattr(model, "best_estimator_", model)  # of a search, such as scikit-learn's GridSearchCV
    if hasattr(model, "trained_design") and (design := model.trained_design(options, test)):
        names = design.input_names if input_names is None else _names(input_names, len(design.input_names))
        return replace(design, input_names=names)
    if calibration is None:
        raise InputError("The model needs typical inputs, to set the range of each value. Give calibration=rows.")
    labels = labels_of(calibration)
    shape = (len(labels),) if labels else as_finite(_CALIBRATION, calibration).shape[1:]
    imported = import_model(model, shape)
    return compile_imported(imported, calibration, options, test=test, metric=metric, input_names=input_names)


def compile_imported(
    imported: Imported,
    calibration: Any,
    options: NetworkOptions,
    *,
    test: tuple[Any, Any] | None = None,
    metric: str | None = None,
    input_names: Sequence[str] | None = None,
) -> NetworkDesign:
    """Takes the rows as users give them."""
    network, labels = imported.network, labels_of(calibration)
    width = len(network.input_names)
    columns = network.input_names if imported.named or labels is None else [str(label) for label in labels]
    given = as_finite(_CALIBRATION, by_name(_CALIBRATION, calibration, columns))
    rows = as_rows(_CALIBRATION, given, width, MIN_CALIBRATION_ROWS)
    network = replace(network, input_names=_names(columns if input_names is None else input_names, width))
    classifier, held_out = _as_classifier(network), None
    if metric is not None:
        require_choice("metric", metric, ("nrmse", "accuracy"))
    if metric == "nrmse" and (options.argmax or imported.classifier):
        # Without its softmax the network gives scores, which the user's probabilities would be compared with.
        raise InputError("metric='nrmse' is for numbers, and this network gives a class or its scores. Leave it out.")
    is_classifier = metric == "accuracy" or options.argmax or imported.classifier
    if test is not None:
        held_out = _held_out(network, columns, test, classifier, "accuracy" if is_classifier else metric)
        is_classifier = held_out.classifier is not None
    ranges = Calibration(rows, rows.min(axis=0), rows.max(axis=0))
    design = compile_float(network, ranges, options, test=held_out, classifier=classifier if is_classifier else None)
    return replace(design, input_shape=given.shape[1:], notes=(*imported.notes, *design.notes))


def _names(given: Sequence[str], width: int) -> tuple[str, ...]:
    names = tuple(map(str, given))
    if len(names) != width or len({*names}) < width:
        raise InputError(f"There are {len({*names})} different input names for {width} inputs. Give one for each.")
    return names


def compile_float(
    model: FloatNetwork,
    calibration: Calibration,
    options: NetworkOptions,
    *,
    test: HeldOut | None = None,
    classifier: Classifier | None = None,
) -> NetworkDesign:
    """For a network and rows that are already in arrays."""
    if options.max_loss is not None and test is None:
        raise InputError("max_loss is measured on held-out rows, and there are none. Give test=(inputs, targets).")
    if options.argmax:
        classifier_for_argmax(classifier)  # refuses before the long work, and not after it
    closeness = Closeness(model, calibration.rows, test, classifier)
    network, trials, notes = quantized(closeness, calibration, options.bits, options.max_loss, options.chosen_device)
    design = NetworkDesign.of(
        network,
        model.input_names,
        model.output_names,
        calibration.rows if test is None else test.inputs,
        scores=closeness.scores(network),
        classifier=classifier,
        options=options,
    )
    bits = options.bits if options.bits and options.max_loss is None else widest(network)
    return replace(design, bits=bits, trials=trials, notes=tuple(notes))


def _as_classifier(model: FloatNetwork) -> Classifier:
    """How the outputs would be read, if they are a classifier's."""
    names, last = model.output_names, model.layers[-1] if model.layers else None
    if len(names) > 1:
        # Outputs are named y0, y1, ... or, where the model knows its classes, such as `band=large`.
        named = all("=" in name for name in names)
        return Classifier(tuple(name.partition("=")[2] if named else str(i) for i, name in enumerate(names)))
    # A lone output is a logit, unless a curve has squashed it: then the boundary is that curve's value at 0.
    place = model.outputs[0] - model.starts[-2] if last else -1
    curve = last.curves[place] if isinstance(last, Sums) and last.curves and place >= 0 else np.asarray
    with np.errstate(all="ignore"):
        return Classifier(("0", "1"), float(np.nan_to_num(curve(np.zeros(1))[0], posinf=0, neginf=0)))


def _held_out(
    model: FloatNetwork, columns: Sequence[str], test: Any, classifier: Classifier, metric: str | None
) -> HeldOut:
    if not (isinstance(test, tuple | list) and len(test) == 2):
        raise InputError("test must be a pair. Give test=(inputs, targets).")
    inputs = as_rows("the test inputs", by_name("the test inputs", test[0], columns), len(columns))
    targets, outputs = _class_numbers(test[1], classifier), len(model.outputs)
    metric = metric or ("accuracy" if outputs > 1 and targets.size == len(inputs) else "nrmse")
    if metric == "nrmse":
        targets = as_finite("the test targets", test[1])
    shape = (len(inputs),) if metric == "accuracy" else (len(inputs), outputs)
    if targets.size != np.prod(shape) or targets.shape[:1] != shape[:1]:
        raise InputError(f"The shape of the test targets is {targets.shape}. For {metric}, give {shape}.")
    if metric == "accuracy" and (targets < 0).any():
        listed = ", ".join(classifier.labels[:10]) + ", ..." * (len(classifier.labels) > 10)
        raise InputError(f"The test targets must be class numbers, or the model's labels: {listed}. Convert them.")
    return HeldOut(inputs, targets.reshape(shape), classifier if metric == "accuracy" else None)


def _class_numbers(targets: Any, classifier: Classifier) -> Floats:
    """From labels if they all are, and else from class numbers; -1 for anything else."""
    given = as_array(targets)
    texts, places = np.unique(given.astype(str), return_inverse=True)
    for labels in (classifier.labels, tuple(map(str, range(len(classifier.labels)))), ("False", "True")):
        known = {label.removesuffix(".0"): number for number, label in enumerate(labels)}
        numbers = np.array([known.get(text.removesuffix(".0"), -1) for text in texts], dtype=np.float64)
        if (numbers >= 0).all():
            break
    return numbers[places].reshape(given.shape)
