"""Each sensor's feature rows to the machine's, marked with what is running and what is broken."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from brinell.core.commands import Command
from brinell.core.records import Bools, Features, Floats, Ints, Rows, State
from brinell.models.acquisition.join import Latest
from brinell.models.acquisition.running import RunDetector
from brinell.models.acquisition.sensor_faults import SensorFaultFinder
from brinell.models.analyses.prognosis.trained.segments import Segmenter
from brinell.models.numerics.side_by_side import Each
from brinell.models.profile import Profile, Profiles
from brinell.models.profile.edit import Edit
from brinell.models.reset_undo import ResetUndo
from brinell.operators.keyed import Keyed, PassThrough, Step, per_machine

Joined = Rows | PassThrough


def join(step_id: str, up: Keyed[Features | PassThrough], profiles: Profiles) -> Keyed[Joined]:
    return per_machine(step_id, up, profiles, Joining)


class Joining(Step[Features | PassThrough, Joined]):
    def __init__(self, profile: Profile) -> None:
        machine = profile.machine
        self._followers = {
            name: Latest(profile.layout.sensor_editions[name], sensor.stale_after)
            for name, sensor in machine.ordered_sensors.items()
            if name != machine.lead_name
        }
        self.running = RunDetector(machine, profile.layout)
        self.faults, self._reset_undo = SensorFaultFinder(machine, profile.layout), ResetUndo()
        self._segmenter = Segmenter(machine, profile.layout) if profile.stage_model else None

    def process(self, items: list[Features | PassThrough]) -> list[Joined]:
        out: list[Joined] = []
        for item in items:
            try:
                out += self._take(item)
            except Exception as error:
                out += [self.failed(error), *self.skip(item)]
        return out

    def _take(self, item: Features | PassThrough) -> Sequence[Joined]:
        if isinstance(item, Command):
            faults = self.faults
            self._reset_undo.obey(item, faults.snapshot, faults.forget, faults.restore)
        if not isinstance(item, Features):
            return [item]
        if self._segmenter:
            self._segmenter.hear(item)
        if item.sensor in self._followers:
            self._followers[item.sensor].add(item)
            return []
        rows = self._rows(item)
        return self._segmenter.cut(rows, np.asarray(item.arrival)) if self._segmenter else [rows]

    def _rows(self, lead: Features) -> Rows:
        shape = len(lead.time), 1 + len(self._followers)
        parts, fresh, awaited = [lead.values], np.ones(shape, bool), np.zeros(shape, bool)
        for number, follower in enumerate(self._followers.values(), 1):
            values, fresh[:, number], awaited[:, number] = follower.at(lead)
            parts.append(values)
        features = np.concatenate(parts, axis=1, dtype=np.float64)
        faults, activity = self.mark(features, lead.time, fresh, awaited)
        return Rows(lead.machine, lead.time, lead.end, features, faults, fresh, activity, lead.raw)

    def mark(
        self,
        features: Floats,
        time: Ints,
        fresh: Bools,
        awaited: Bools,
        running: Each[RunDetector] | None = None,
        finders: Each[SensorFaultFinder] | None = None,
    ) -> tuple[Ints, Ints]:
        """Each window's sensor faults and activity: of this machine, or of those of a stack."""
        activity = self.running.activity(features, time, running)
        return self.faults.find(features, activity, fresh, awaited, finders), activity

    def snapshot(self) -> State:
        return {
            "followers": {name: each.snapshot() for name, each in self._followers.items()},
            "running": self.running.snapshot(),
            "faults": self.faults.snapshot(),
            "before_reset": self._reset_undo.kept,
            "segmenter": self._segmenter and self._segmenter.snapshot(),
        }

    def restore(self, state: State) -> None:
        for name, follower in self._followers.items():
            follower.restore(state["followers"][name])
        self.running.restore(state["running"])
        self.faults.restore(state["faults"])
        self._reset_undo.kept = state["before_reset"]
        if self._segmenter and state["segmenter"]:
            self._segmenter.restore(state["segmenter"])

    def outdated(self, state: State, edit: Edit | None) -> None:
        if not edit or edit.obstacle:
            return
        self.running.restore(state["running"])
        carried = partial(self.faults.carried, series=edit.series)
        self.faults.restore(carried(state["faults"]))
        self._reset_undo.carry_over(state["before_reset"], carried)
        old_names = list(edit.old.machine.ordered_sensors)
        for (name, follower), source in zip(
            self._followers.items(), edit.sensors.sources[1:], strict=True
        ):
            if source > 0:
                saved = state["followers"][old_names[source]]
                values = edit.sensor_features(old_names[source], name, saved["values"])
                follower.restore(saved | {"values": values})
