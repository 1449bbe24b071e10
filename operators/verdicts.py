"""Feature rows to verdicts and events: warm-up, conditions, health and incidents."""

from dataclasses import asdict

from brinell.core.records import Event, Outcome, Standing, State
from brinell.models.assessor import Assessor
from brinell.models.incidents import Incidents
from brinell.models.notices import Notices
from brinell.models.profile import Profile, Profiles
from brinell.operators.keyed import Keyed, Step, per_machine
from brinell.operators.lstm import Forecasted


def verdicts(step_id: str, up: Keyed[Forecasted], profiles: Profiles) -> Keyed[Outcome]:
    """Each batch of windows, its events, and the machine's standing, which a resume also gives."""
    return per_machine(step_id, up, profiles, _Judging)


class _Judging(Step[Forecasted, Outcome]):
    def __init__(self, profile: Profile) -> None:
        self._name = profile.name
        self._assessor = Assessor(profile)
        self._incidents = Incidents(profile, self._assessor)
        self._notices = Notices(profile, self._assessor)
        self._standing: Standing | None = None
        self._on_resume: list[Outcome] = []

    def process(self, items: list[Forecasted]) -> list[Outcome]:
        out = self.wake()
        for item in items:
            assessed, grounds = self._assessor.assess(item.rows, item.forecast)
            told = self._notices.tell(assessed) + self._incidents.tell(assessed, grounds)
            self._standing = assessed.standing(self._incidents.level)
            told.sort(key=lambda each: each[0])
            out += [assessed, *(event for _, event in told), self._standing]
        return out

    def wake_in(self) -> float | None:
        return 0 if self._on_resume else None

    def wake(self) -> list[Outcome]:
        out, self._on_resume = self._on_resume, []
        return out

    def snapshot(self) -> State:
        return {
            "assessor": self._assessor.snapshot(),
            "incidents": self._incidents.snapshot(),
            "notices": self._notices.snapshot(),
            "standing": self._standing and asdict(self._standing),
        }

    def restore(self, state: State) -> None:
        self._assessor.restore(state["assessor"])
        self._incidents.restore(state["incidents"])
        self._notices.restore(state["notices"])
        if state["standing"]:
            self._standing = Standing(**state["standing"])
            self._on_resume = [self._standing]

    def outdated(self, state: State) -> None:
        if state["standing"]:
            time = state["standing"]["end"]
            message = "Its channels, windows or model changed, so learning starts again"
            restarted = Event(self._name, time, "learning_restarted", message)
            self._on_resume = [restarted, *self._incidents.abandon(state["incidents"], time)]
