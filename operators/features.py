"""Windows to feature rows: time features, RWE and band energies."""

import bytewax.operators as op

from brinell.core.records import Event, Features, Windows
from brinell.models.features import feature_set
from brinell.models.profile import Profiles
from brinell.operators.keyed import Keyed
from brinell.operators.windows import Cut


def features(step_id: str, up: Keyed[Cut], profiles: Profiles) -> Keyed[Features | Event]:
    def extract(item: Cut) -> Features | Event:
        if not isinstance(item, Windows):
            return item
        sensor = profiles[item.machine].machine.sensors[item.sensor]
        values = feature_set(sensor).extract(item.samples, item.starts, item.stops)
        raw = (item.samples, item.starts, item.stops) if sensor.length > 1 else None
        return Features(
            item.machine, item.sensor, item.time, item.end, values, item.arrival, raw=raw
        )

    return op.map_value(step_id, up, extract)
