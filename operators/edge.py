"""What a gateway leaves out, and what it sends in its place."""

from brinell.core.records import Block, Message, State, Windows
from brinell.models.acquisition.windows import Thinner
from brinell.models.analyses.diagnosis.gateway import Surveyor
from brinell.models.profile import Profile, Profiles
from brinell.operators.keyed import Keyed, Step, per_machine
from brinell.operators.windows import Cut


def thin(step_id: str, up: Keyed[Message], profiles: Profiles) -> Keyed[Message]:
    """Where windows are spaced apart, pass on only their samples."""
    return per_machine(step_id, up, profiles, _Thinning)


def survey(step_id: str, up: Keyed[Cut], profiles: Profiles) -> Keyed[Cut]:
    """Add spectra now and then, so that a monitor that gets no samples can still diagnose."""
    return per_machine(step_id, up, profiles, _Surveying)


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
            thinner = isinstance(item, Block) and self._thinners.get(item.sensor)
            out += thinner.thin(item) if thinner and isinstance(item, Block) else [item]
        return out

    def snapshot(self) -> State:
        return {}  # A gateway that restarts begins after a gap.


class _Surveying(Step[Cut, Cut]):
    def __init__(self, profile: Profile) -> None:
        self._surveyor = Surveyor(profile.machine, profile.turn)

    def process(self, items: list[Cut]) -> list[Cut]:
        windows = [item for item in items if isinstance(item, Windows)]
        return items + [spectra for each in windows for spectra in self._surveyor.add(each)]

    def snapshot(self) -> State:
        return {}
