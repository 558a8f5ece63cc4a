"""From typed columns to a run. The estimators and the command share this, so the command needs no scikit-learn."""

from dataclasses import asdict

import pandas as pd

from knotsmith.training.data.learning_set import LearningSet
from knotsmith.training.descent.loop import train
from knotsmith.training.run import Run
from knotsmith.training.settings import Settings


def learn(x: pd.DataFrame, y: pd.Series, settings: Settings, *, classify: bool, seed: int) -> tuple[Run, pd.DataFrame]:
    """A run without test rows, and its losses by step. After Ctrl-C it holds the best model so far."""
    data = LearningSet.prepare(x, y, classify=classify, validation=settings.validation_fraction, seed=seed)
    (outcome,), rows = train([data], settings), data.training_rows
    history = pd.DataFrame(
        {name: getattr(outcome, name)[:, outcome.candidate] for name in ("training_loss", "validation_loss")},
        index=pd.Index(outcome.steps, name="step"),
    )
    steps, batch_size = settings.plan(rows)
    record = asdict(settings) | settings.candidates(rows)[outcome.candidate]._asdict()
    record |= {"steps": steps, "batch_size": batch_size, "seed": seed}
    record |= {"best_step": outcome.best_step, "last_step": int(outcome.steps[-1]), "ending": outcome.ending}
    record |= {"training_rows": rows, "validation_rows": len(x) - rows}
    return Run.untested(outcome.network, data.encoding, record, data), history
