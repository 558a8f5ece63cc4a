"""From typed columns to a run for each area."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from knotsmith.area.front import Found, rescaled, train_front
from knotsmith.area.lessons import MAX_FOLDED_ROWS, Examples
from knotsmith.area.options import AreaOptions
from knotsmith.area.prices import FABRICS
from knotsmith.core.errors import InputError
from knotsmith.training.circuit import TrainedCircuit
from knotsmith.training.data.learning_set import LearningSet
from knotsmith.training.for_area.teaching import as_teacher
from knotsmith.training.run import Run

_VALIDATION_FRACTION = 0.1
_FEWEST_ROWS = 5


def learn_for_area(
    x: pd.DataFrame,
    y: pd.Series,
    options: AreaOptions,
    *,
    classify: bool,
    seed: int,
    teacher: Any = True,
    as_frame: bool = True,
) -> dict[int, Run]:
    """Runs without test rows, by budget. After Ctrl-C the last holds the best network so far, and no larger follow.

    `teacher` is True, False or the user's model, which is given frames like `x`, or else arrays.
    """
    if len(x) < _FEWEST_ROWS:
        raise InputError(f"There are {len(x)} rows. Training for area needs at least {_FEWEST_ROWS}.")
    data = LearningSet.prepare(x, y, classify=classify, validation=_VALIDATION_FRACTION, seed=seed)
    encoding, target = replace(data.encoding, is_precise=True), data.target
    if not isinstance(teacher, bool):
        teacher = as_teacher(teacher, x, encoding, target, as_frame=as_frame)
    targets = np.eye(target.outputs)[data.targets] if classify else data.targets[:, None]
    # In a small table each row takes a turn at validating the teacher, so none is set aside.
    is_folded = len(x) <= MAX_FOLDED_ROWS and teacher is not False
    validation = 0 if is_folded else len(x) - data.training_rows
    scaling = encoding.input_mean, encoding.input_scale, encoding.input_columns
    front = train_front(Examples(data.inputs, targets.astype(np.float32), validation, *scaling), options, teacher, seed)

    def run(budget: int, found: Found) -> Run:
        form, course = rescaled(found.network.output_formats[0], target.mean, target.scale), front.course
        circuit = TrainedCircuit(replace(found.network, output_formats=(form,) * target.outputs), encoding, target)
        record = {"budget": budget, "area": round(found.area), "unit": FABRICS[options.device].unit}
        record |= {"device": options.device, "activation": options.activation, "effort": options.effort, "seed": seed}
        record |= {"teacher": course.teacher if found.is_taught else {}, "teacher_score": course.teacher_score}
        record |= {"is_picture": course.is_picture, "column_bits": circuit.column_bits}
        record |= {"training_rows": len(x) - validation, "validation_rows": validation}
        record["ending"] = "interrupted" if front.interrupted and budget == max(front.networks) else "finished"
        return Run.untested(circuit, encoding, record, data)

    return {budget: run(budget, found) for budget, found in front.networks.items()}
