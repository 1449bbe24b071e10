"""The RWE-LSTM in the flow: a keyed step owns each model, and one stateless step runs them all."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import bytewax.operators as op
import numpy as np

from brinell.core.plant import MAX_LOOKBACK, Lstm
from brinell.core.records import Floats, Forecast, Rows, State
from brinell.models.detector import Arrays
from brinell.models.profile import Profile, Profiles
from brinell.models.warmup import WarmupSample
from brinell.operators.keyed import Keyed, Step, per_machine

SAMPLE_WINDOWS = 512
MAX_WAITING = 1024
"""Windows of one machine that may wait for a late model before the whole flow does."""
_WAITING_BYTES = 2**27
"""For the samples of all waiting windows, which serve only as an incident's evidence."""


@dataclass(frozen=True, slots=True)
class Forecasted:
    rows: Rows
    forecast: Forecast | None

    @property
    def machine(self) -> str:
        return self.rows.machine


@dataclass(frozen=True, slots=True)
class _Request:
    rows: Rows
    job: tuple[Arrays, Floats] | None = None


class Trainer:
    """Trains one machine at a time beside the flow. A replay is `patient`: it simply waits."""

    def __init__(self, patient: bool) -> None:
        self.patient = patient
        self._pool = ThreadPoolExecutor(1, "lstm-training")

    def start(self, rwe: Floats, run: int, settings: Lstm) -> Future[Arrays]:
        def train() -> Arrays:
            from brinell.models import lstm_training  # torch loads only once it is needed.

            return lstm_training.train(rwe, run, settings)

        return self._pool.submit(train)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def lstm(step_id: str, up: Keyed[Rows], profiles: Profiles, trainer: Trainer) -> Keyed[Forecasted]:
    room = _WAITING_BYTES // len(profiles)
    requests = per_machine(step_id, up, profiles, lambda profile: _Keeper(profile, trainer, room))
    return op.flat_map_batch(f"{step_id}_inference", requests, _infer)


def _infer(requests: list[tuple[str, _Request]]) -> list[tuple[str, Forecasted]]:
    forecasts: list[Forecast] = []
    if jobs := [request.job for _, request in requests if request.job]:
        from brinell.models.lstm import forecast

        forecasts = forecast(jobs)[::-1]
    return [
        (machine, Forecasted(request.rows, forecasts.pop() if request.job else None))
        for machine, request in requests
    ]


class _Keeper(Step[Rows, _Request]):
    """Samples the warm-up, has a model trained, and hands over at a window fixed beforehand."""

    def __init__(self, profile: Profile, trainer: Trainer, sample_room: int) -> None:
        self._profile, self._trainer, self._sample_room = profile, trainer, sample_room
        self._settings = profile.machine.lstm
        self._model = profile.pretrained.lstm
        self._to_learn = 0 if self._model else profile.machine.warmup_windows
        self._sample = WarmupSample(SAMPLE_WINDOWS)
        self._until_handover = 0 if self._model else self._settings.handover
        self._history: Floats = np.full((MAX_LOOKBACK, *profile.layout.rwe.shape), np.nan)
        self._training: Future[Arrays] | None = None
        self._waiting: list[Rows] = []

    def process(self, items: list[Rows]) -> list[_Request]:
        self._waiting += items
        out = []
        while self._waiting:
            rows = self._waiting[0]
            rwe = self._profile.layout.usable_rwe(rows) if self._profile.forecasts else None
            count = len(rows) if rwe is None else self._unforecast(rwe)
            if count:
                out.append(_Request(rows if count == len(rows) else rows[:count]))
            elif rwe is not None and self._model_is_ready():
                count, lookback = len(rows), int(self._model["lookback"][0])
                job = self._model, np.concatenate([self._history[-lookback:], rwe])
                out.append(_Request(rows, job))
                self._remember(rwe)
            else:
                break
            self._waiting[:1] = [rows[count:]] if count < len(rows) else []
        if sum(rows.raw[0].nbytes for rows in self._waiting if rows.raw) > self._sample_room:
            self._waiting = [replace(rows, raw=None) for rows in self._waiting]
        return out

    def _unforecast(self, rwe: Floats) -> int:
        """Take in those of the windows that come before the handover, and return how many do."""
        if self._to_learn:
            before = self._sample.seen
            count = self._sample.add_known(rwe, self._to_learn)
            self._to_learn -= self._sample.seen - before
        else:
            count = min(len(rwe), self._until_handover)
            self._until_handover -= count
        if count:
            self._remember(rwe[:count])
        if not (self._to_learn or self._model or self._training):
            sample = self._sample
            self._training = self._trainer.start(sample.rows(), sample.run, self._settings)
        return count

    def _remember(self, rwe: Floats) -> None:
        self._history = np.concatenate([self._history, rwe[-MAX_LOOKBACK:]])[-MAX_LOOKBACK:]

    def _model_is_ready(self) -> bool:
        if self._training:
            must_wait = self._trainer.patient or sum(map(len, self._waiting)) > MAX_WAITING
            if must_wait or self._training.done():
                self._model, self._training = self._training.result(), None
                self._sample.clear()
        return bool(self._model)

    def wake_in(self) -> float | None:
        return 0.05 if self._waiting else None

    def wake(self) -> list[_Request]:
        return self.process([])

    def snapshot(self) -> State:
        return {
            "model": self._model,
            "sample": self._sample.snapshot(),
            "to_learn": self._to_learn,
            "until_handover": self._until_handover,
            "history": self._history,
            "waiting": [rows.arrays() for rows in self._waiting],
        }

    def restore(self, state: State) -> None:
        self._model, self._history = state["model"], state["history"]
        self._to_learn, self._until_handover = state["to_learn"], state["until_handover"]
        self._sample.restore(state["sample"])
        self._waiting = [Rows(self._profile.name, **arrays) for arrays in state["waiting"]]
