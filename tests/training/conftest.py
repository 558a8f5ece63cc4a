import pytest


@pytest.fixture
def ctrl_c(monkeypatch):
    """Makes training receive Ctrl-C after the given number of steps."""
    from knotsmith.training.descent.ensemble import Ensemble

    def press(after):
        step = Ensemble.step

        def interruptible(self, *arguments):
            if self.steps == after:
                raise KeyboardInterrupt
            step(self, *arguments)

        monkeypatch.setattr(Ensemble, "step", interruptible)

    return press
