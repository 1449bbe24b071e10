"""What every step of the chain is, and the shell that holds one for one machine."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import bytewax.operators as op
from bytewax.dataflow import Stream

from brinell.core.actions import Reset
from brinell.core.commands import Command
from brinell.core.formats import Format
from brinell.core.outcomes import Event, ModelFailure
from brinell.core.records import Receipt, Segment, Spectra, State
from brinell.models import migrations
from brinell.models.profile import Profile, Profiles
from brinell.models.profile.edit import Edit, edit_between
from brinell.operators.isolation import Isolation

type Keyed[Item] = Stream[tuple[str, Item]]
PassThrough = Command | Event | ModelFailure | Receipt | Segment | Spectra
"""What travels among a machine's windows. A step passes on in order whatever is not for it."""

SNAPSHOT = Format("snapshot", migrations.snapshot_to_version_2)


class Step[In, Out]:
    """One machine's part in an operator."""

    LEARNS = True
    """If not, a snapshot that cannot be restored is worth no more than a new start."""
    failed: Callable[[Exception], ModelFailure]
    """Gives what to send on in place of an item that raised, or raises again. The shell sets it."""

    def skip(self, item: In) -> list[Any]:
        """What goes on of an item that the step could not take."""
        return [item] if isinstance(item, PassThrough) else []

    def process(self, items: list[In]) -> Sequence[Out]:
        raise NotImplementedError

    def snapshot(self) -> State:
        """Plain data that later calls will not change."""
        raise NotImplementedError

    def restore(self, state: State) -> None:
        raise NotImplementedError

    def outdated(self, state: State, edit: Edit | None) -> None:
        """Called in place of `restore` when the machine's settings have changed.

        `edit` is None if the snapshot is too old to say what they were.
        """

    def wake_in(self) -> float | None:
        """Seconds until `process` should be called, though no input came."""
        return None


def per_machine[In, Out](
    step_id: str, up: Keyed[In], profiles: Profiles, make: Callable[[Profile], Step[In, Out]]
) -> Keyed[Out]:
    """One step as an operator of its own, for a flow that has no recovery and never waits."""
    isolation, steps = Isolation(step_id, on=False), dict[str, Shell[Step[In, Out]]]()

    def process(batch: list[tuple[str, In]]) -> list[tuple[str, Out]]:
        by_machine = defaultdict[str, list[In]](list)
        for name, item in batch:
            by_machine[name].append(item)
        for name in by_machine.keys() - steps.keys():
            steps[name] = Shell(profiles[name], make, isolation)
        return [(n, out) for n, items in by_machine.items() for out in steps[n].process(items)]

    return op.flat_map_batch(step_id, up, process)


class Shell[S: Step[Any, Any]]:
    """Restores a step and takes its snapshots, in whatever version and settings they were made."""

    def __init__(
        self,
        profile: Profile,
        make: Callable[[Profile], S],
        isolation: Isolation,
        saved: State | None = None,
    ) -> None:
        self._profile, self._make, self._isolation = profile, make, isolation
        self.failure: ModelFailure | None = None
        self._start()
        try:
            if saved:
                self._restore(saved)
        except Exception as error:
            failure = isolation.report(profile.name, error)
            self._start()
            # What it had learned is kept as it is, for a release that can restore it.
            if saved and self.step.LEARNS:
                self._unrestored, self.failure = saved, failure

    def _start(self) -> None:
        self.step = self._make(self._profile)
        self.step.failed = partial(self._isolation.report, self._profile.name)

    def _restore(self, saved: State) -> None:
        if "failed" in saved:
            raise ValueError(f"its last snapshot could not be taken: {saved['failed']}")
        stored = saved["state"], saved["version"], self._isolation.step_id
        if saved["fingerprint"] == self._profile.fingerprint:
            self.step.restore(SNAPSHOT.migrate(*stored, self._profile))
            return
        before = saved.get("settings")
        edit = edit_between(before, self._profile.settings) if before else None
        self.step.outdated(SNAPSHOT.migrate(*stored, edit.old if edit else None), edit)

    def process(self, items: list[Any]) -> list[Any]:
        if not self.failure:
            return list(self.step.process(items))
        out: list[Any] = [self.failure] if items else []
        for at, item in enumerate(items):
            if isinstance(item, Command) and isinstance(item.action, Reset):
                self.failure = None
                return [*out, *self.step.process(items[at:])]
            out += self.step.skip(item)
        return out

    def snapshot(self) -> State:
        if self.failure:
            return self._unrestored
        profile = self._profile
        saved = {"version": SNAPSHOT.version, "fingerprint": profile.fingerprint}
        try:
            return saved | {"settings": profile.settings, "state": self.step.snapshot()}
        except Exception as error:  # The line goes on. A resume from this one reports the machine.
            return saved | {"failed": self._isolation.report(profile.name, error).cause}
