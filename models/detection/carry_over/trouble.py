"""Trouble that was present when the plant file was edited, and must not be learned as normal.

The baseline from before the edit goes on judging the channels that showed it. Whatever is still to
be learned waits until that baseline has seen the machine return to normal. If it can no longer read
those channels, the alarm stands until a person records maintenance.
"""

import json
from dataclasses import dataclass, replace

import numpy as np

from brinell.core.outcomes import UNSURE, Assessed, Blindness
from brinell.core.records import Activity, Bools, Floats, Forecast, Rows, SensorFault, State
from brinell.models.detection.alarms import MachineAlarms
from brinell.models.detection.sources import AlarmSources, Detected
from brinell.models.profile import Profile
from brinell.models.profile.edit import Edit, edit_between


@dataclass(frozen=True)
class Trouble:
    """Its fields are stored."""

    settings: str
    """The machine's, before the edit. Empty if they were lost or never stored."""
    detection: State
    """A snapshot of `MachineAlarms` under those settings."""
    channels: list[str]
    """Those that showed it."""
    unlearned: list[str] | None
    """The channels that wait, or None if the whole warm-up does."""
    quiet_needed: int
    quiet_windows: int = 0

    def readable(self, profile: Profile) -> list[str]:
        """Those of its channels that the earlier baseline can still judge."""
        if not self.settings:
            return []
        edit = edit_between(self.settings, profile.settings)
        if {*edit.old.machine.contexts} - {*edit.kept_channels}:
            return []
        return [name for name in self.channels if name in edit.kept_channels]


class _EarlierBaseline:
    def __init__(self, trouble: Trouble, profile: Profile) -> None:
        self._back = Edit(profile, _earlier_profile(trouble.settings, profile))
        self._channels = np.isin(self._back.new.layout.channels, trouble.readable(profile))
        self.alarms = MachineAlarms(self._back.new)
        self.alarms.restore(trouble.detection)

    def judge(self, rows: Rows) -> tuple[Bools, Floats, Bools]:
        """Each window's alarm and score, and whether it shows a return to normal."""
        assessed, sources = self.alarms.assess(self._back.rows(rows), None)
        self.alarms.hold_while_settling(assessed)
        alarm, score = assessed.verdicts.alarm, assessed.verdicts.score
        visible = (assessed.context != UNSURE) & assessed.rows.trusted[:, self._channels].all(1)
        return alarm, score, visible & ~alarm & ~(score > 1) & ~sources.lingers(slice(None))


def _earlier_profile(settings: str, today: Profile) -> Profile:
    """Stored settings say what the rows mean. What matters in them is as today's say."""
    stored, machine = json.loads(settings), today.machine
    for sensor in stored["machine"]["sensors"].values():
        sensor["max_age"] = f"{machine.lead_sensor.stale_after:f}s"
        for name, channel in sensor["channels"].items():
            if (now := machine.signals.get(name)) and not (now.context or channel.get("context")):
                gain = abs(now.scale / channel.get("scale", 1))
                channel["tolerance"] = now.tolerance and now.tolerance / gain
                channel["direction"] = now.direction
    return Profile.from_settings(json.dumps(stored))


class AlarmsAcrossEdits(MachineAlarms):
    trouble: Trouble | None = None
    """With none, this is a plain `MachineAlarms`."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._waiting, self._holds_warmup = profile, 0, False
        self._earlier: _EarlierBaseline | None = None
        super().__init__(profile)

    def assess(self, rows: Rows, forecast: Forecast | None) -> tuple[Assessed, AlarmSources]:
        self._holds_warmup = bool(self.trouble and self.trouble.unlearned is None)
        if not (trouble := self.trouble):
            return super().assess(rows, forecast)
        alarm, score = rows.activity != Activity.OFF.value, np.full(len(rows), np.nan)
        quiet = np.zeros(len(rows), np.int64)
        if self._earlier:
            alarm, score, normal = self._earlier.judge(rows)
            quiet = np.cumsum(normal)
            quiet -= np.maximum.accumulate(np.where(alarm, quiet, -trouble.quiet_windows))
        passed = np.flatnonzero(quiet >= trouble.quiet_needed)
        self._waiting = waiting = int(passed[0]) + 1 if len(passed) else len(rows)
        assessed, sources = super().assess(rows, forecast)
        # Where the baseline carried over, it raises the alarm itself.
        if trouble.unlearned is None or not self._earlier:
            verdicts = assessed.verdicts
            verdicts.alarm[:waiting] |= alarm[:waiting]
            verdicts.score[:waiting] = np.fmax(verdicts.score, score)[:waiting]
        self._take(None if len(passed) else replace(trouble, quiet_windows=int(quiet[-1])))
        return assessed, sources

    def note_blind_spots(self, assessed: Assessed) -> None:
        super().note_blind_spots(assessed)
        if self._holds_warmup:
            assessed.blind_spots.pop(Blindness.SHORT_RUNS, None)

    @property
    def is_fitted(self) -> bool:
        return not self.trouble and super().is_fitted

    @property
    def warmup_left(self) -> float:
        return 0 if self.trouble else super().warmup_left

    def _detect(self, rows: Rows) -> tuple[Floats, Detected]:
        """Nothing is learned from a window that is settling, or from a channel that is missing."""
        if not self.trouble:
            return super()._detect(rows)
        activity, faults, waiting = rows.activity.copy(), rows.faults.copy(), slice(self._waiting)
        if self.trouble.unlearned is None:
            activity[waiting] = np.minimum(activity[waiting], Activity.SETTLING.value)
        else:
            unlearned = np.isin(self._profile.layout.channels, self.trouble.unlearned)
            faults[waiting, unlearned] = SensorFault.MISSING
        return super()._detect(replace(rows, activity=activity, faults=faults))

    def _take(self, trouble: Trouble | None) -> None:
        self.trouble, self._earlier = trouble, self._earlier if trouble else None

    def calm(self) -> None:
        """A person has said that this is normal."""
        super().calm()
        self._take(None)

    def snapshot(self) -> State:
        if not self.trouble:
            return super().snapshot()
        moved_on = {"detection": self._earlier.alarms.snapshot()} if self._earlier else {}
        return super().snapshot() | {"trouble": vars(self.trouble) | moved_on}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.trouble = trouble = Trouble(**state["trouble"]) if "trouble" in state else None
        self._earlier = None
        if trouble and trouble.readable(self._profile):
            self._earlier = _EarlierBaseline(trouble, self._profile)
