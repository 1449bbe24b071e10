"""The whole chain as one Bytewax operator, with one state for each machine.

Bytewax calls a keyed operator once for each key. So a machine that belongs to a cohort only leaves
its messages in a `_Round`, which the next operator runs for all of them together.
"""

import logging
import math
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import bytewax.operators as op

from brinell.core.compressed import Compressed
from brinell.core.outcomes import Outcome
from brinell.core.records import Block, Features, Message, Receipt, State
from brinell.models.profile import Profile, Profiles
from brinell.operators.bad_periods import Periods, Withholding
from brinell.operators.cohort import Arrival, Cohort
from brinell.operators.isolation import Isolation
from brinell.operators.keyed import SNAPSHOT, Keyed
from brinell.operators.steps import STEPS, Steps
from brinell.operators.training import Trainer

_OF_WINDOWS = {Block, Features}

log = logging.getLogger(__name__)


def machines(
    step_id: str,
    up: Keyed[Message],
    profiles: Profiles,
    trainer: Trainer,
    live: bool,
    bad_periods: Periods,
) -> Keyed[Outcome]:
    """`step_id` is a stored name. See `flows.chain.assess` for the rest."""
    worker = _Worker(profiles, trainer, live, bad_periods)
    found = op.stateful_batch(step_id, up, lambda saved: _Machine(worker, saved))
    return op.flat_map_batch(f"{step_id}_together", found, _run_rounds)


class _Round:
    """It runs before any of its machines takes another message or a snapshot."""

    def __init__(self) -> None:
        self.arrivals = defaultdict[Cohort, list[Arrival]](list)
        self.is_open, self.outcomes = True, list[Outcome]()

    def run(self) -> None:
        if self.is_open:
            self.is_open = False
            while self.arrivals:
                cohort, arrivals = self.arrivals.popitem()
                self.outcomes += cohort.run(arrivals)


def _run_rounds(items: list[tuple[str, Any]]) -> list[tuple[str, Outcome]]:
    out = []
    for key, item in items:
        if type(item) is _Round:
            item.run()
            out += [(key, each) for each in item.outcomes]
            item.outcomes = []  # A machine that has gone silent still holds its last round.
        else:
            out.append((key, item))
    return out


class _Worker(threading.local):
    """What the machines of one Bytewax worker share."""

    def __init__(
        self, profiles: Profiles, trainer: Trainer, live: bool, bad_periods: Periods
    ) -> None:
        self.profiles, self.live, self._trainer = profiles, live, trainer
        self._isolations = {name: Isolation(name, live) for name in STEPS}
        self._bad_periods = bad_periods
        self._cohorts: dict[tuple[str, bool], Cohort] = {}
        self._of_kind = Counter(each.kind for each in profiles.values())
        self.round: _Round | None = None

    def start(self, machine: str, saved: State) -> Steps:
        profile, count = self.profiles[machine], len(self.profiles)
        periods = self._bad_periods.get(machine)
        withholding = Withholding(profile, periods) if periods else None
        return Steps(profile, self._trainer, count, self._isolations, saved, withholding)

    def has_company(self, profile: Profile) -> bool:
        """A cohort of one would only be slower."""
        return self._of_kind[profile.kind] > 1

    def cohort_of(self, profile: Profile, warming: bool) -> Cohort:
        if (key := (profile.kind, warming)) not in self._cohorts:
            self._cohorts[key] = Cohort(profile, warming)
        return self._cohorts[key]


class _Machine(op.StatefulBatchLogic[Any, Any, Any]):
    """Bytewax does not pass the key, so the snapshot or the first message names the machine."""

    def __init__(self, worker: _Worker, saved: State | None) -> None:
        self._worker, self._dormant, self._may_join = worker, saved, worker.live
        self._steps: Steps | None = None
        self._member: tuple[Cohort, int] | None = None
        """Its cohort and its place there."""
        self._windows_until_training = 0.0
        self._round: _Round | None = None
        if saved and saved["machine"] in worker.profiles:
            SNAPSHOT.check(saved["version"])
            self._steps, self._dormant = worker.start(saved["machine"], saved["steps"]), None
        elif saved:  # It keeps its learning until it is put back.
            log.warning(
                "%s is not in the plant file. If it has a new name, stop and run brinell rename",
                saved["machine"],
            )

    def on_batch(self, values: list[Any]) -> tuple[Sequence[Any], bool]:
        if self._round:
            self._round.run()
        steps = self._steps = self._steps or self._worker.start(values[0].machine, {})
        receipts = [values.pop()] if type(values[-1]) is Receipt else []
        if not (self._member and self._goes_together(*self._member, steps, values)):
            return self._alone(steps, steps.describe(values)) + receipts, self.RETAIN
        if not values:
            return receipts, self.RETAIN
        out: list[Any] = []
        if not ((current := self._worker.round) and current.is_open):
            out.append(current := _Round())
            self._worker.round = current
        current.arrivals[self._member[0]].append((self._member[1], values))
        self._round = current
        return out + receipts, self.RETAIN

    def _goes_together(self, cohort: Cohort, place: int, steps: Steps, messages: list[Any]) -> bool:
        """A round cannot wait for a training, so nothing that may start one goes in it."""
        if not cohort.admits(place) or {*map(type, messages)} - _OF_WINDOWS:
            return False
        if self._windows_until_training < math.inf:
            self._windows_until_training -= steps.windows.step.most_windows(messages)
        return self._windows_until_training >= 0

    def _alone(self, steps: Steps, rows: list[Any]) -> list[Any]:
        outcomes, self._member = steps.judge(rows), None
        # A round that is open is ahead of these outcomes, so this machine must not join it.
        self._round = self._worker.round
        self._may_join = self._may_join and self._worker.has_company(steps.profile)
        self._windows_until_training = steps.windows_until_training if self._may_join else 0
        if self._windows_until_training:
            try:
                warming = self._windows_until_training < math.inf
                cohort = self._worker.cohort_of(steps.profile, warming)
                self._member = cohort, cohort.put(steps)
            except Exception:  # Alone it is only slower.
                log.exception("%s cannot be judged with the others", steps.profile.name)
                self._may_join = False
        return outcomes

    def on_notify(self) -> tuple[Sequence[Any], bool]:
        steps = None if self._member else self._steps
        return self._alone(steps, []) if steps else [], self.RETAIN

    def notify_at(self) -> datetime | None:
        delay = self._steps.wake_in() if self._steps and not self._member else None
        return None if delay is None else datetime.now(UTC) + timedelta(seconds=delay)

    def snapshot(self) -> Any:
        if self._steps is None:
            return self._dormant
        if self._round:
            self._round.run()
        name, steps = self._steps.profile.name, self._steps.snapshot()
        return Compressed({"version": SNAPSHOT.version, "machine": name, "steps": steps})
