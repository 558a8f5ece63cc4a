"""From a table's rows to the search's lessons: the real rows, and many more that a teacher has labelled."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from knotsmith.area.images import bent, picture_width
from knotsmith.area.invention import Inventor
from knotsmith.area.parts import Singles
from knotsmith.area.teachers import Blend, Teacher, blend, in_chunks
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.lanes import LANES

MAX_FOLDED_ROWS = 3000  # a smaller table can spare no rows, so each is held out in turn
_FOLDS = 4
_WIDE = 1000  # inputs
_MAX_BYTES = 1 << 30  # of all the lessons
_STEP = 2 * LANES  # a batch is used in halves
_CHUNK_CELLS = 1_000_000  # rows times inputs, invented at a time
_EXTREME_SHARE = 0.002  # of the lessons
_MAX_BENT_COPIES, _MAX_BENT_CELLS = 4, 200_000_000


@dataclass(frozen=True, eq=False)
class Examples:
    """A table as numbers, in a random order. An input's raw value is `mean + scale * inputs`."""

    inputs: Singles  # (rows, inputs)
    targets: Singles  # (rows, outputs): a standardised value, or 1 for the row's class and 0 for the others
    validation: int  # so many of the last rows only choose between models
    mean: Floats
    scale: Floats
    columns: Ints  # for each input, the number of the column that it comes from

    @property
    def training(self) -> slice:
        return slice(len(self.inputs) - self.validation)

    @property
    def held_out(self) -> slice:
        return slice(len(self.inputs) - self.validation, None)

    def raw(self, inputs: Singles) -> Floats:
        return self.mean + self.scale * inputs

    def on_one_scale(self) -> Self:
        """With one mean and one scale for all the inputs, so that a pixel can move to another's place."""
        scale = np.full_like(self.scale, np.sqrt(np.mean((self.inputs[:5000].std(axis=0) * self.scale) ** 2)) * 2 or 1)
        inputs = self.inputs * (self.scale / scale).astype(np.float32)
        inputs += ((self.mean - self.mean.mean()) / scale).astype(np.float32)
        return replace(self, inputs=inputs, mean=np.full_like(self.mean, self.mean.mean()), scale=scale)


class Lessons(NamedTuple):
    """Rows to learn from, in a random order, by column."""

    inputs: np.ndarray  # (inputs, rows); float32, or float16 for pictures
    targets: Singles  # (outputs, rows): standardised values, or the classes' probabilities

    def batch(self, start: int, rows: int) -> tuple[Singles, Singles]:
        """About that many rows: a multiple of 128, and no more than it takes to hold them all."""
        width, total = self.inputs.shape
        if width > _WIDE:  # every input is read for each batch, so a very wide table takes fewer rows at a time
            rows = rows * _WIDE // width // _STEP * _STEP
        taken: slice | Ints
        if rows >= total:
            taken = (start + np.arange(math.ceil(total / _STEP) * _STEP)) % total
        else:
            start %= total - rows + 1
            taken = slice(start, start + rows)
        return np.ascontiguousarray(self.inputs[:, taken], np.float32), np.ascontiguousarray(self.targets[:, taken])


class Course(NamedTuple):
    examples: Examples  # on the scale that the lessons use
    lessons: Lessons
    teacher: dict[str, float]  # its members' weights; empty without one
    teacher_score: float | None = None  # on held-out rows; a given teacher may have seen them, and has none
    is_picture: bool = False


def real_lessons(examples: Examples) -> Lessons:
    """The training rows alone."""
    return Lessons(*(np.ascontiguousarray(side[examples.training].T) for side in (examples.inputs, examples.targets)))


def prepare_course(examples: Examples, rows: int, teacher: Teacher | bool, seed: int) -> Course:
    """About so many lessons. A given `teacher` reads raw inputs; True makes one, and False adds no rows."""
    if teacher is False:
        return Course(examples, real_lessons(examples), {})
    generator = np.random.default_rng([seed, 2])
    has_categories = len(set(examples.columns)) < len(examples.columns)
    width = None if has_categories else picture_width(examples.raw(examples.inputs[:2000]))
    examples = examples.on_one_scale() if width else examples
    score: float | None = None
    if teacher is True:
        made, width = _made_teacher(examples, width, generator)
        label, weights, score = made.teacher, made.weights, made.held_out_score
    else:
        label, weights = (lambda inputs: teacher(examples.raw(inputs))), {"given": 1.0}
    return Course(examples, _taught(examples, rows, label, width, generator), weights, score, width is not None)


def _taught(
    examples: Examples, rows: int, label: Teacher, width: int | None, generator: np.random.Generator
) -> Lessons:
    """The real rows, with targets halfway to the teacher's; a few extreme rows; and rows near the real ones."""
    x, y = examples.inputs[examples.training], examples.targets[examples.training]
    kind = np.float16 if width else np.float32
    most = _MAX_BYTES // (x.shape[1] * np.dtype(kind).itemsize + y[0].nbytes)
    x, y = x[:most], y[:most]
    extreme = math.ceil(_EXTREME_SHARE * min(max(rows, len(x)), most))
    total = max(min(rows, most), len(x) + extreme)
    lessons = Lessons(np.empty((x.shape[1], total), kind), np.empty((y.shape[1], total), np.float32))
    inventor, order, done = Inventor(x, examples.columns, width, generator), generator.permutation(total), 0
    while done < total:
        if done == 0:
            inputs, targets = x, (y + in_chunks(label, x)) / 2
        else:
            count = min(total - done, _CHUNK_CELLS // x.shape[1] + 1)
            inputs = inventor.extreme(extreme) if done == len(x) else inventor.nearby(count)
            targets = in_chunks(label, inputs)
        places = order[done : done + len(inputs)]
        lessons.inputs[:, places], lessons.targets[:, places], done = inputs.T, targets.T, done + len(inputs)
    return lessons


def _made_teacher(examples: Examples, width: int | None, generator: np.random.Generator) -> tuple[Blend, int | None]:
    """The default teacher; and the pictures' width again, or None if bending them seems to change their targets."""
    x, y, seed = examples.inputs, examples.targets, int(generator.integers(1 << 31))
    if examples.validation:
        folds = [np.arange(len(x)) >= len(x) - examples.validation]
    else:
        kinds = np.unique(x, axis=0, return_inverse=True)[1].ravel()  # equal rows are held out together
        numbers = generator.permutation(kinds.max() + 1)[kinds] if kinds.max() >= 2 * _FOLDS else np.arange(len(x))
        folds = [numbers % _FOLDS == fold for fold in range(_FOLDS)]
    refits = not examples.validation
    if width:
        copies = min(max(_MAX_BENT_CELLS // x.size, 1), _MAX_BENT_COPIES)

        def varied(x: Singles, y: Singles) -> tuple[Singles, Singles]:
            more = [bent(x, width, len(x), generator) for _ in range(copies)]
            return np.vstack([x, *more]), np.tile(y, (copies + 1, 1))

        plain = blend(x, y, folds[:1], seed, refits=False, varied=lambda *rows: rows)
        bending = blend(x, y, folds[:1], seed, refits=refits, varied=varied)
        # One fold is a noisy judge, and bending seldom harms, so it has the benefit of the doubt.
        if bending.held_out_loss < 1.25 * plain.held_out_loss:
            return bending, width
    return blend(x, y, folds, seed, refits=refits), None
