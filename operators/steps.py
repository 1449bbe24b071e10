"""The steps of one machine, in the order in which its messages pass them."""

import math
from collections.abc import Callable
from typing import Any

from brinell.core.records import Forecasted, Rows, State
from brinell.models.profile import Profile
from brinell.operators.bad_periods import Withholding
from brinell.operators.features import Extracting
from brinell.operators.isolation import Isolation
from brinell.operators.join import Joining
from brinell.operators.keyed import Shell, Step
from brinell.operators.lstm import Forecasting
from brinell.operators.training import Trainer
from brinell.operators.verdicts import Judging
from brinell.operators.windows import Windowing

STEPS = "windows", "features", "join", "lstm", "verdicts"
"""Stored names: renaming one silently drops its state."""


class Steps:
    def __init__(
        self,
        profile: Profile,
        trainer: Trainer,
        machines: int,
        isolations: dict[str, Isolation],
        saved: State,
        withholding: Withholding | None = None,
    ) -> None:
        def shell[S: Step[Any, Any]](name: str, make: Callable[[Profile], S]) -> Shell[S]:
            return Shell(profile, make, isolations[name], saved.get(name))

        self.profile, self._withholding = profile, withholding
        self.windows = shell("windows", Windowing)
        self.features = shell("features", Extracting)
        self.join = shell("join", Joining)
        self.lstm = shell("lstm", lambda each: Forecasting(each, trainer, machines))
        self.verdicts = shell("verdicts", lambda each: Judging(each, trainer, machines))

    def describe(self, messages: list[Any]) -> list[Any]:
        rows = self.join.process(self.features.process(self.windows.process(messages)))
        return self._withholding.process(rows) if self._withholding else rows

    def judge(self, rows: list[Any]) -> list[Any]:
        """With no rows, it goes on with any that waited for a training."""
        out: list[Any] = []
        while rows and (held := self._windows_held()):
            item, *rows = rows
            if isinstance(item, Rows):
                rows = [item[held:], *rows] if held < len(item) else rows
                out += self.verdicts.process([Forecasted(item[:held], None)])
            else:
                out += self.verdicts.process(self.lstm.process([item]))
        return out + self.verdicts.process(self.lstm.process(rows))

    def _windows_held(self) -> int:
        """How many will surely still show trouble from before an edit, if the LSTM is to learn."""
        trouble = self.verdicts.step.monitor.detection.trouble
        if not (
            trouble and trouble.unlearned is None and 0 <= self.lstm.step.warmup_left < math.inf
        ):
            return 0
        return max(1, trouble.quiet_needed - trouble.quiet_windows)

    def wake_in(self) -> float | None:
        delays = self.lstm.step.wake_in(), self.verdicts.step.wake_in()
        return min((each for each in delays if each is not None), default=None)

    @property
    def windows_until_training(self) -> float:
        """How many it can surely take with no wait: some in the warm-up, and any after it."""
        if (
            self.join.failure
            or self.lstm.failure
            or self.verdicts.failure
            or self.wake_in() is not None
        ):
            return 0
        detection = self.verdicts.step.monitor.detection
        if self.lstm.step.is_trained and detection.is_fitted:
            return math.inf
        return max(0, min(self.lstm.step.warmup_left, detection.warmup_left))

    def snapshot(self) -> State:
        return {name: getattr(self, name).snapshot() for name in STEPS if name != "features"}
