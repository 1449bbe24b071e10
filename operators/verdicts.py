"""Feature rows to verdicts and events: each machine's `MachineMonitor` in the flow."""

from concurrent.futures import Future
from functools import partial
from typing import Any

from brinell.core.commands import Command
from brinell.core.outcomes import Event, ModelFailure, Outcome
from brinell.core.records import Forecasted, Receipt, Segment, Spectra, State
from brinell.models.commands import CommandHandler, refusal
from brinell.models.detection.carry_over.monitor import carry_monitor, restart_monitor
from brinell.models.monitor import MachineMonitor
from brinell.models.profile import Profile
from brinell.models.profile.edit import Edit, NotCarriedError
from brinell.operators.training import Trainer, TrainingStep

Item = Forecasted | Command | Event | Segment | Spectra


class Judging(TrainingStep):
    """Gives each batch of windows and its events. A resume and a command give the machine's state.

    An item that may fit a model is handled on the trainer's thread, and later items wait.
    Meanwhile a snapshot holds the state from before it, with the item still to come.
    """

    def __init__(self, profile: Profile, trainer: Trainer, machines: int) -> None:
        super().__init__(profile, trainer, machines)
        self.monitor = MachineMonitor(profile)
        self.handler = CommandHandler(self.monitor)
        self._busy: tuple[Future[list[Outcome]], State] | None = None
        self._on_resume: list[Outcome] = []

    def process(self, items: list[Any]) -> list[Outcome]:
        out, self._on_resume = self._on_resume, []
        return out + super().process(items)

    def training_for(self, item: Item) -> Future[list[Outcome]] | None:
        if not self._busy and not self.trainer.patient and self._is_slow(item):
            before = self._own_snapshot()
            self._busy = self.trainer.start("detectors", partial(self._handle, item)), before
        return self._busy[0] if self._busy else None

    def take(self, item: Item) -> tuple[list[Outcome], None]:
        outcomes = self._busy[0].result() if self._busy else self._handle(item)
        self._busy = None
        return outcomes, None

    def skip(self, item: Any) -> list[Any]:
        self._busy = None
        if isinstance(item, Command):
            return [refusal(item, "the machine's model has failed")]
        return [item] if isinstance(item, Event | ModelFailure | Receipt) else []

    def _is_slow(self, item: Item) -> bool:
        if isinstance(item, Forecasted):
            return self.monitor.detection.may_fit(item.rows)
        return isinstance(item, Command) and item.training_set is not None

    def _handle(self, item: Item) -> list[Outcome]:
        if isinstance(item, Forecasted):
            assessed, events = self.monitor.judge(item.rows, item.forecast)
            self.handler.hear(events)
            return [assessed, *events]
        if isinstance(item, Command):
            return self.handler.obey(item)
        return [item] if isinstance(item, Event) else [*self.monitor.receive(item)]

    def wake_in(self) -> float | None:
        return 0 if self._on_resume else super().wake_in()

    def _own_snapshot(self) -> State:
        return {"monitor": self.monitor.snapshot(), **self.handler.snapshot()}

    def snapshot(self) -> State:
        return super().snapshot() | (self._busy[1] if self._busy else self._own_snapshot())

    def restore(self, state: State) -> None:
        super().restore(state)
        self.monitor.restore(state["monitor"])
        self.handler.restore(state)
        self._on_resume = [*filter(None, [self.monitor.state])]

    def outdated(self, state: State, edit: Edit | None) -> None:
        super().outdated(state, edit)
        try:
            if not edit:
                raise NotCarriedError("its channels, windows or model changed")
            carried = carry_monitor(state["monitor"], edit)
            self.handler.carry_over(state, edit)
        except NotCarriedError as obstacle:
            blank, profile = self.monitor.learned(), self.monitor.profile
            carried = restart_monitor(state["monitor"], blank, profile, edit, str(obstacle))
        events = self.monitor.restore_carried(carried)
        self._on_resume = [*filter(None, [self.monitor.state]), *events]
