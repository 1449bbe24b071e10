"""Each sensor's feature rows to the machine's, at the pace of its lead sensor."""

import numpy as np

from brinell.core.records import Features, Rows, State
from brinell.models.join import Latest
from brinell.models.profile import Profile, Profiles
from brinell.models.sensor_faults import FaultFinder
from brinell.operators.keyed import Keyed, Step, per_machine


def join(step_id: str, up: Keyed[Features], profiles: Profiles) -> Keyed[Rows]:
    return per_machine(step_id, up, profiles, _Joining)


class _Joining(Step[Features, Rows]):
    def __init__(self, profile: Profile) -> None:
        machine = profile.machine
        self._followers = {
            name: Latest(profile.layout.widths[name], sensor.stale_after)
            for name, sensor in machine.ordered_sensors.items()
            if name != machine.lead_name
        }
        self._faults = FaultFinder(profile.layout)

    def process(self, items: list[Features]) -> list[Rows]:
        out = []
        for item in items:
            if item.sensor in self._followers:
                self._followers[item.sensor].add(item)
                continue
            others = [follower.at(item) for follower in self._followers.values()]
            features = np.concatenate([item.values, *others], axis=1, dtype=np.float64)
            faults = self._faults.find(features)
            out.append(Rows(item.machine, item.time, item.end, features, faults))
        return out

    def snapshot(self) -> State:
        return {name: follower.snapshot() for name, follower in self._followers.items()}

    def restore(self, state: State) -> None:
        for name, follower in self._followers.items():
            follower.restore(state[name])
