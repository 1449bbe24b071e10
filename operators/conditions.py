"""Each machine's detector: warm-up, then a condition and a verdict for every window."""

from brinell.core.records import Assessed, State
from brinell.models.learner import Learner
from brinell.models.profile import Profile, Profiles
from brinell.operators.keyed import Keyed, Step, per_machine
from brinell.operators.lstm import Forecasted


def conditions(step_id: str, up: Keyed[Forecasted], profiles: Profiles) -> Keyed[Assessed]:
    return per_machine(step_id, up, profiles, _Judging)


class _Judging(Step[Forecasted, Assessed]):
    def __init__(self, profile: Profile) -> None:
        self._view = profile.view
        warmup = profile.machine.warmup_windows
        self._learner = Learner(profile.task, warmup, profile.pretrained.detector)

    def process(self, items: list[Forecasted]) -> list[Assessed]:
        return [
            Assessed(item.rows, item.forecast, *self._learner.judge(self._view(item.rows)))
            for item in items
        ]

    def snapshot(self) -> State:
        return self._learner.snapshot()

    def restore(self, state: State) -> None:
        self._learner.restore(state)
