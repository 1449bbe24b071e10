"""How well alarms match known labels. Every window counts for itself: no point adjustment."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import adjusted_rand_score

from brinell.core.records import Bools, Floats, Ints


@dataclass(frozen=True)
class Labelled:
    """One machine's judged windows. Label 0 is normal, and each other number is a fault."""

    seconds: Floats
    labels: Ints
    alarm: Bools
    conditions: Ints


@dataclass(frozen=True)
class Score:
    """A figure that the labels cannot give, such as F1 with no fault and no alarm, is None."""

    windows: int
    f1: float | None
    false_alarm_rate: float | None
    missed_alarm_rate: float | None
    false_alarms: int
    """Times that the alarm was raised in a normal window."""
    faults: int
    faults_caught: int
    delay_windows: float | None
    """The median, over the faults that were caught. 0 is the fault's first window."""
    delay_seconds: float | None
    condition_agreement: float | None
    """The adjusted Rand index of conditions and labels, averaged over machines."""


def score(machines: list[Labelled]) -> Score:
    faulty = np.concatenate([each.labels for each in machines]) != 0
    alarm = np.concatenate([each.alarm for each in machines])
    delays, agreements, faults, false_alarms = [], [], 0, 0
    for each in machines:
        edges = np.flatnonzero(np.diff(each.labels != 0, prepend=False, append=False))
        faults += len(edges) // 2
        for first, stop in edges.reshape(-1, 2):
            if each.alarm[first:stop].any():
                late = int(each.alarm[first:stop].argmax())
                delays.append((late, each.seconds[first + late] - each.seconds[first]))
        raised = np.diff(each.alarm, prepend=False) & each.alarm
        false_alarms += int((raised & (each.labels == 0)).sum())
        if len(np.unique(each.labels)) > 1:
            agreements.append(adjusted_rand_score(each.labels, each.conditions))
    windows, seconds = np.median(delays, axis=0).tolist() if delays else (None, None)
    return Score(
        len(alarm),
        _share(2 * (faulty & alarm).sum(), faulty.sum() + alarm.sum()),
        _share((alarm & ~faulty).sum(), (~faulty).sum()),
        _share((faulty & ~alarm).sum(), faulty.sum()),
        false_alarms,
        faults,
        len(delays),
        windows,
        seconds,
        _share(sum(agreements), len(agreements)),
    )


def _share(part: float | np.integer, whole: float | np.integer) -> float | None:
    return float(part / whole) if whole else None
