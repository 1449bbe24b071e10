"""Windows to feature rows: time features, RWE, band energies and velocity."""

from typing import Any

from brinell.core.records import Features, State, Windows, physical
from brinell.models.profile import Profile, Profiles
from brinell.operators.keyed import Keyed, PassThrough, Step, per_machine
from brinell.operators.windows import Cut


def features(step_id: str, up: Keyed[Cut], profiles: Profiles) -> Keyed[Features | PassThrough]:
    return per_machine(step_id, up, profiles, Extracting)


class Extracting(Step[Cut, Any]):
    LEARNS = False

    def __init__(self, profile: Profile) -> None:
        self._feature_sets = profile.layout.feature_sets

    def process(self, items: list[Cut]) -> list[Features | PassThrough]:
        return [self._extract(item) if isinstance(item, Windows) else item for item in items]

    def _extract(self, item: Windows) -> Features | PassThrough:
        wanted = self._feature_sets[item.sensor]
        try:
            values = wanted.extract(physical(item.samples, item.scale), item.starts, item.stops)
        except Exception as error:
            return self.failed(error)
        raw = (item.samples, item.starts, item.stops, item.scale) if wanted.length > 1 else None
        return Features(
            item.machine, item.sensor, item.time, item.end, values, item.arrival, raw=raw
        )

    def snapshot(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass
