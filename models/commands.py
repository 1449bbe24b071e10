"""What a person's commands do to a machine's monitor."""

import logging
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from brinell.core import actions
from brinell.core.commands import Command
from brinell.core.errors import InputError
from brinell.core.events import show_time
from brinell.core.outcomes import Event, EventKind, Outcome
from brinell.core.records import State
from brinell.models.advisory.incident import Incident
from brinell.models.detection.carry_over.learned import carry_closed, carry_learned
from brinell.models.features.layout import checksum
from brinell.models.monitor import MachineMonitor
from brinell.models.profile.edit import Edit, NotCarriedError
from brinell.models.recognition.examples import read_training_set
from brinell.models.reset_undo import MAX_UNDONE, ResetUndo

log = logging.getLogger(__name__)


def refusal(command: Command, why: object, window: str | float | None = None) -> Event:
    message = f"Nothing was changed for {command.who}'s {command.action.NAME}: {why}"
    return _outcome(command, EventKind.COMMAND_FAILED, message, {"window": window})


def _outcome(command: Command, kind: str, message: str, more: State) -> Event:
    action = command.action
    details: State = {"command": command.number, "action": action.NAME, "who": command.who}
    details |= more | ({"incident": action.incident} if action.incident else {})
    return Event(command.machine, command.time, kind, message, str(command.number), details)


class CommandHandler:
    def __init__(self, monitor: MachineMonitor) -> None:
        self._monitor, self._reset_undo = monitor, ResetUndo()
        self._closed: State | None = None
        """The `incident` that a command last closed, and that command's number as `by`."""

    def obey(self, command: Command) -> list[Outcome]:
        """The machine's new state and the events. A command that fails changes nothing."""
        monitor, last = self._monitor, self._monitor.state
        learned, own = monitor.learned(), self.snapshot()
        window = show_time(last.end, True) if last else None
        try:
            time = last.end if last else command.time
            events = self._apply(command, time, last.condition if last and last.alarm else None)
            details = {"window": window} | self._teach(command)
            message = f"{command.who} {command.action.describe()}"
            outcome = _outcome(command, EventKind.COMMAND_APPLIED, message, details)
        except Exception as error:  # Whatever a retraining raises, the line goes on.
            if not isinstance(error, InputError):
                log.exception("%s: command %d failed", command.machine, command.number)
            monitor.restore_learned(learned)
            self.restore(own)
            outcome, events = refusal(command, error, window), []
        monitor.refresh()
        # An incident may close and reopen twice between two windows, and each needs its own id.
        events = [replace(each, subject=f"{each.subject} {command.number}") for each in events]
        return [*filter(None, [monitor.state]), outcome, *events]

    def hear(self, events: list[Event]) -> None:
        """Once another incident has opened, no undo brings back the one before."""
        if self._closed and any(each.kind == EventKind.INCIDENT_OPENED for each in events):
            self._closed = None

    def snapshot(self) -> State:
        return {"before_reset": self._reset_undo.kept, "closed": self._closed}

    def restore(self, state: State) -> None:
        self._reset_undo.kept, self._closed = state["before_reset"], state.get("closed")

    def carry_over(self, state: State, edit: Edit) -> None:
        """In place of `restore`, after an edit of the plant file."""
        self._closed = carry_closed(state.get("closed"), edit)
        with suppress(NotCarriedError):
            self._reset_undo.carry_over(state["before_reset"], partial(carry_learned, edit=edit))

    def _teach(self, command: Command) -> State:
        if command.training_set is None:
            return {}
        monitor = self._monitor
        examples = read_training_set(
            monitor.profile, monitor.baseline_id, command.training_set, monitor.first_settings
        )
        known_by, incident = monitor.detection.teach(examples), monitor.incidents.open
        if incident and incident.name not in known_by:
            incident.rename("")
        return {"known_by": known_by}

    def _apply(self, command: Command, time: int, alarming: int | None) -> list[Event]:
        """`time` is the last window's, and `alarming` its condition if it was in alarm."""
        monitor, incident = self._monitor, self._monitor.incidents.open
        match action := command.action:
            case actions.Naming():
                return self._name(command, action, time, alarming)
            case actions.Acknowledge() if incident and incident.id == action.incident:
                incident.acknowledge(command.number)
            case actions.Shelve():
                monitor.incidents.shelve(action.until)
                return self._close(command, time, "the machine was shelved")
            case actions.EndShelf():
                monitor.incidents.end_shelf(action.until)
            case actions.Reset():
                events = self._change_baseline(command, time, "the machine was maintained")
                if action.incident:
                    monitor.hold_incident(action.incident, action.opened, action.level)
                return events
            case actions.Undo():
                return self._undo(command, action, time)
        return []

    def _close(self, command: Command, time: int, because: str) -> list[Event]:
        if incident := self._monitor.incidents.open:
            self._closed = {"incident": asdict(incident), "by": command.number}
        return self._monitor.close_incident(time, because)

    def _name(
        self, command: Command, action: actions.Naming, time: int, alarming: int | None
    ) -> list[Event]:
        monitor, incident = self._monitor, self._monitor.incidents.open
        if action.baseline_id != monitor.baseline_id:
            raise InputError("its conditions belong to an earlier baseline")
        if not (action.name and incident and action.concerns(incident.id, alarming)):
            return []
        if not action.fault:
            monitor.detection.calm()
            return self._close(command, time, "it was named as normal")
        if isinstance(action, actions.Label):
            incident.rename(action.name)
        return []

    def _undo(self, command: Command, action: actions.Undo, time: int) -> list[Event]:
        """What a name taught needs nothing here: the command's training set leaves it out."""
        events, incidents, incident = [], self._monitor.incidents, self._monitor.incidents.open
        match undone := action.undone:
            case actions.Reset():
                if not self._reset_undo.undoes(command):
                    raise InputError(
                        f"only a machine's last {MAX_UNDONE} maintenances can be undone"
                    )
                events = self._change_baseline(command, time, "the maintenance was taken back")
            case actions.Shelve():
                if action.shelved_until is None:
                    incidents.end_shelf(undone.until)
                elif incidents.shelved_until:
                    incidents.shelve(action.shelved_until)
                if undone.until <= time and self._closed and self._closed["by"] == action.number:
                    self._closed = None  # The shelf had run out, and what it closed is long past.
            case actions.Acknowledge() if incident and incident.acknowledged_by == action.number:
                incident.acknowledge(action.acknowledged.get(incident.id, 0))
            case actions.Label() if incident and incident.name == undone.name:
                incident.rename(action.names.get(incident.id, ""))
        return events + self._reopen(action, time)

    def _reopen(self, action: actions.Undo, time: int) -> list[Event]:
        incidents, closed = self._monitor.incidents, self._closed
        if not closed or closed["by"] not in action.taken_back:
            return []
        if incidents.open or incidents.shelved_until > time:
            return []
        incident = incidents.open = Incident(**closed["incident"])
        incident.acknowledge(action.acknowledged.get(incident.id, 0))
        incident.rename(action.names.get(incident.id, incident.name))
        self._closed, machine = None, self._monitor.profile.name
        message, details = (
            "Open again, because what closed it was taken back",
            {"incident": incident.id},
        )
        return [Event(machine, time, EventKind.INCIDENT_REOPENED, message, incident.id, details)]

    def _change_baseline(self, command: Command, time: int, because: str) -> list[Event]:
        """To a new one, or back to the last. The machine stays shelved if it is."""
        monitor, events = self._monitor, list[Event]()
        until = monitor.incidents.shelved_until

        def learned() -> State:
            events.extend(self._close(command, time, because))
            return monitor.learned() | {"closed": self._closed}

        def forget() -> None:
            monitor.start_baseline(checksum(monitor.baseline_id, command.number, command.time))
            self._closed = None

        def remember(state: State) -> None:
            events.extend(monitor.close_incident(time, because))
            monitor.restore_learned(state)
            self._closed = state.get("closed")

        self._reset_undo.obey(command, learned, forget, remember)
        monitor.incidents.shelve(until)
        return events
