"""Verdicts to events."""

from brinell.core.records import Assessed, Outcome, State
from brinell.models.incidents import Narrator
from brinell.models.profile import Profile, Profiles
from brinell.operators.keyed import Keyed, Step, per_machine


def incidents(step_id: str, up: Keyed[Assessed], profiles: Profiles) -> Keyed[Outcome]:
    """Pass on every window, each batch followed by its events. On resuming, give the standing."""
    return per_machine(step_id, up, profiles, _Narrating)


class _Narrating(Step[Assessed, Outcome]):
    def __init__(self, profile: Profile) -> None:
        self._narrator = Narrator(profile.line, profile.name, profile.layout.channels)
        self._on_resume: list[Outcome] = []

    def process(self, items: list[Assessed]) -> list[Outcome]:
        out = self.wake()
        for item in items:
            out += [item, *self._narrator.tell(item)]
        return out

    def wake_in(self) -> float | None:
        return 0 if self._on_resume else None

    def wake(self) -> list[Outcome]:
        out, self._on_resume = self._on_resume, []
        return out

    def snapshot(self) -> State:
        return self._narrator.snapshot()

    def restore(self, state: State) -> None:
        self._narrator.restore(state)
        if standing := self._narrator.standing():
            self._on_resume = [standing]

    def outdated(self, state: State) -> None:
        self._on_resume = [*self._narrator.start_again(state)]
