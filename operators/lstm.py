"""The RWE-LSTM in the flow."""

import math
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

from brinell.core.commands import Command
from brinell.core.records import Arrays, Floats, Forecasted, Rows, State
from brinell.core.settings.plant import MAX_LOOKBACK
from brinell.models.detection.carry_over.alarms import carry_sample
from brinell.models.forecast import lstm_training
from brinell.models.forecast.lstm import forecast_each, forecaster
from brinell.models.numerics.column_map import ColumnMap
from brinell.models.numerics.sampling import WarmupSample
from brinell.models.numerics.side_by_side import Listed, stack_of_one
from brinell.models.profile import Profile
from brinell.models.profile.edit import Edit
from brinell.models.reset_undo import ResetUndo
from brinell.operators.join import Joined
from brinell.operators.training import Trainer, TrainingStep

SAMPLE_WINDOWS = 512


class Forecasting(TrainingStep):
    """Samples the warm-up, has a model trained, and hands over at a window fixed beforehand."""

    def __init__(self, profile: Profile, trainer: Trainer, machines: int) -> None:
        super().__init__(profile, trainer, machines)
        self._profile, self._settings = profile, profile.machine.lstm
        self._reset_undo = ResetUndo()
        self._begin(profile.pretrained.lstm)

    def _begin(self, model: Arrays) -> None:
        self._model = model
        self.arrays: Listed = None
        """Its `forecaster`, from the first forecast on."""
        self._to_learn = 0 if model else self._profile.machine.warmup_windows
        self._sample = WarmupSample(SAMPLE_WINDOWS, single=True)
        self._until_handover = 0 if model else self._settings.handover
        self._history: Floats = np.full((MAX_LOOKBACK, *self._profile.layout.rwe.shape), np.nan)
        self._training: Future[Arrays] | None = None

    def training_for(self, item: Joined) -> Future[Arrays] | None:
        handed_over = not (self._to_learn or self._until_handover)
        if not (handed_over and isinstance(item, Rows) and self._profile.forecasts):
            return None
        self._train_if_due()
        return self._training

    def take(self, item: Joined) -> tuple[list[Any], Rows | None]:
        if isinstance(item, Command):
            self._reset_undo.obey(item, self._learned, lambda: self._begin({}), self._relearn)
        if not isinstance(item, Rows):
            return [item], None
        if not self._profile.forecasts:
            return [Forecasted(item, None)], None
        rwe = self._profile.layout.usable_rwe(item)
        if count := self.unforecast(rwe):
            first, rest = (item[:count], item[count:]) if count < len(item) else (item, None)
            return [Forecasted(first, None)], rest
        if self._training:
            self._model, self._training = self._training.result(), None
            self._sample.clear()
        if self.arrays is None:
            self.arrays = forecaster(self._model, self._history)
        return [
            Forecasted(item, forecast_each(self.arrays, stack_of_one(len(rwe)).spans, rwe))
        ], None

    @property
    def is_trained(self) -> bool:
        return self.arrays is not None or not self._profile.forecasts

    @property
    def warmup_left(self) -> float:
        """The windows that it may yet take with no training."""
        return self._to_learn - 1 if self._profile.forecasts else math.inf

    def skip(self, item: Joined) -> list[Any]:
        """The other detectors need no forecast."""
        return [Forecasted(item, None) if isinstance(item, Rows) else item]

    def unforecast(self, rwe: Floats) -> int:
        """Take in those of the windows that come before the handover, and return how many do."""
        if self._to_learn:
            before = self._sample.seen
            count = self._sample.add_known(rwe, self._to_learn)
            self._to_learn -= self._sample.seen - before
        else:
            count = min(len(rwe), self._until_handover)
            self._until_handover -= count
        if count:
            self._history[:] = np.concatenate([self._history, rwe[:count]])[-MAX_LOOKBACK:]
        self._train_if_due()
        return count

    def _train_if_due(self) -> None:
        if not (self._to_learn or self._model or self._training):
            train = partial(
                lstm_training.train, self._sample.rows(), self._sample.run, self._settings
            )
            self._training = self.trainer.start("lstm", train)

    def _learned(self) -> State:
        return {
            "model": self._model,
            "sample": self._sample.snapshot(),
            "to_learn": self._to_learn,
            "until_handover": self._until_handover,
            "history": self._history.copy(),
        }

    def _relearn(self, state: State) -> None:
        self._model, self._training, self.arrays = state["model"], None, None
        self._history = np.array(state["history"], float, order="C")
        self._to_learn, self._until_handover = state["to_learn"], state["until_handover"]
        self._sample.restore(state["sample"])

    def snapshot(self) -> State:
        return super().snapshot() | self._learned() | {"before_reset": self._reset_undo.kept}

    def restore(self, state: State) -> None:
        self._relearn(state)
        super().restore(state)
        self._reset_undo.kept = state["before_reset"]

    def outdated(self, state: State, edit: Edit | None) -> None:
        super().outdated(state, edit)
        if edit and not edit.obstacle:
            self._relearn(_carried(state, edit))
            self._reset_undo.carry_over(state["before_reset"], partial(_carried, edit=edit))


def _carried(state: State, edit: Edit) -> State:
    """Each series has a network of its own, and no scale moves its shares. A new one has none."""
    series = ColumnMap.by_name(edit.old.layout.rwe_series, edit.new.layout.rwe_series)
    model = {
        name: series.move(each, axis=0) if each.ndim > 1 else each
        for name, each in state["model"].items()
    }
    move = partial(series.move, axis=1)
    sample = carry_sample(state["sample"], move)
    return state | {"model": model, "sample": sample, "history": move(state["history"])}
