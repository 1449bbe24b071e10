"""What a gateway drops before publishing raw samples."""

from brinell.core.records import Block, Message
from brinell.models.profile import Profile, Profiles
from brinell.models.windows import Thinner
from brinell.operators.keyed import Keyed, Step, per_machine


def thin(step_id: str, up: Keyed[Message], profiles: Profiles) -> Keyed[Message]:
    """Where windows are spaced apart, pass on only their samples."""
    return per_machine(step_id, up, profiles, _Thinning)


class _Thinning(Step[Message, Message]):
    def __init__(self, profile: Profile) -> None:
        self._thinners = {
            name: Thinner(sensor)
            for name, sensor in profile.machine.sensors.items()
            if sensor.step > sensor.length
        }

    def process(self, items: list[Message]) -> list[Message]:
        out: list[Message] = []
        for item in items:
            thinner = self._thinners.get(item.sensor)
            out += thinner.thin(item) if thinner and isinstance(item, Block) else [item]
        return out

    def snapshot(self) -> dict[str, object]:
        return {}  # A gateway that restarts begins after a gap.
