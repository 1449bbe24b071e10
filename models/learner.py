"""A detector with its warm-up."""

import numpy as np

from brinell.core.records import Floats, State, Verdicts
from brinell.models.detector import Arrays, Task
from brinell.models.detectors import DETECTORS
from brinell.models.warmup import WarmupSample

SAMPLE_VALUES = 96 * 1024


def sample_capacity(width: int) -> int:
    return min(4096, max(512, SAMPLE_VALUES // width))


class Learner:
    """Takes the first rows as normal and judges the rest. A row of only NaN teaches nothing."""

    def __init__(self, task: Task, warmup: int, pretrained: Arrays | None = None) -> None:
        self.detector = DETECTORS[task.settings.method](task)
        self._sample = WarmupSample(
            0 if pretrained else warmup, sample_capacity(len(task.logarithmic))
        )
        self.detector.state = _copy(pretrained or {})

    def judge(self, rows: Floats) -> tuple[Verdicts, Floats]:
        """The verdicts, and the share of the warm-up that was done before each row."""
        sample = self._sample
        if sample.done:
            return self.detector.judge(rows), np.ones(len(rows))
        known = ~np.isnan(rows).all(axis=1)
        progress = np.minimum((sample.seen + np.cumsum(known) - known) / sample.total, 1)
        warming = int((progress < 1).sum())
        sample.add(rows[known])
        verdicts = Verdicts(
            np.zeros(len(rows), np.int32), np.zeros(len(rows), np.bool_), np.full(len(rows), np.nan)
        )
        if sample.done:
            self.detector.fit(sample.rows(), sample.run, sample.total)
            sample.clear()
            judged = self.detector.judge(rows[warming:])
            verdicts.condition[warming:], verdicts.alarm[warming:] = judged.condition, judged.alarm
            verdicts.score[warming:] = judged.score
        return verdicts, progress

    def snapshot(self) -> State:
        return {"sample": self._sample.snapshot(), "detector": _copy(self.detector.state)}

    def restore(self, state: State) -> None:
        self._sample.restore(state["sample"])
        self.detector.state = _copy(state["detector"])


def _copy(arrays: Arrays) -> Arrays:
    return {name: array.copy() for name, array in arrays.items()}
