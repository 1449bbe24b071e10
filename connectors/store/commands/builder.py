"""Turning a person's request into a command: checking it, and finding the windows that it means."""

from brinell.connectors.store.commands import in_force, label_history
from brinell.connectors.store.commands.label_history import Examples
from brinell.connectors.store.reader import LoggedCommand, StoreReader
from brinell.core import actions, requests
from brinell.core.actions import Action
from brinell.core.errors import InputError
from brinell.core.outcomes import MachineState, Status
from brinell.core.packing import unpack
from brinell.core.records import SECOND, State
from brinell.models.profile import Profile

Prepared = tuple[Action, bytes | None]
"""An action, and the packed examples that it adds."""


class CommandBuilder:
    """For one machine, in its present state."""

    def __init__(self, store: StoreReader, profile: Profile, state: MachineState | None) -> None:
        self.machine, self._store, self._profile = profile.name, store, profile
        self._state = state
        self.status = self._state.status if self._state else Status(self._profile.fingerprint)
        self._commands = store.commands(profile.name)
        self._examples = Examples(store, self._profile, self.status.baseline_id)

    def prepare(self, request: requests.Request) -> Prepared:
        match request:
            case requests.Label():
                return self._label(request)
            case requests.Merge():
                return self._merge(request.condition, request.into)
            case requests.Acknowledge():
                kind = actions.Acknowledge if request.action == "ack" else actions.CallFalse
                return kind(incident=self._story(request.incident)[0]["id"]), None
            case requests.Shelve():
                return actions.Shelve(until=int(request.until.timestamp()) * SECOND), None
            case requests.Note():
                incident = self._story(request.incident)[0]["id"]
                said = request.model_dump(include={"text", "work_order"})
                return actions.Note(incident=incident, **said), None
            case requests.Undo():
                return self._undo(request.command), None
        said = request.model_dump(include={"found", "done"}, exclude_defaults=True)
        return actions.Reset(**said), None

    def reset_after_loss(self) -> actions.Reset:
        if not (opened := self._store.open_incident(self.machine)):
            return actions.Reset()
        level = max(each.get("level", 1) for each in self._store.story(opened["id"]))
        return actions.Reset(incident=opened["id"], opened=opened["nanoseconds"], level=level)

    def waiting_copy(self, who: str, action: Action) -> int | None:
        """The number of the machine's last command, if that is this very one and still waits."""
        last = self._commands[-1] if self._commands else None
        same = last and (last.state, last.who, last.action) == ("pending", who, action)
        return last.number if last and same else None

    @property
    def is_taught(self) -> bool:
        return any(each.action.TEACHES for each in self._commands)

    def training_set(self, action: Action, examples: bytes | None) -> State | None:
        """None if the action leaves what is taught as it is."""
        baseline_id, concerned = self.status.baseline_id, action
        if isinstance(action, actions.Undo):
            undone = next(each for each in self._commands if each.number == action.number)
            commands, concerned = [c for c in self._commands if c is not undone], undone.action
            if isinstance(concerned, actions.Reset):
                baseline_id = in_force.baseline_without(self._commands, undone.number, baseline_id)
        else:
            commands = [*self._commands, LoggedCommand(0, self.machine, baseline_id, action, "", 0)]
        relearns = isinstance(concerned, actions.Reset | actions.Retrain)
        if concerned.TEACHES or (relearns and self.is_taught):
            return label_history.training_set(self._store, commands, baseline_id, examples)
        return None

    def _story(self, incident: str | None) -> list[State]:
        if not (incident := incident or self.status.incident):
            raise InputError(f"machine {self.machine} has no open incident")
        story = self._store.story(incident)
        if not story or story[0]["machine"] != self.machine:
            raise InputError(f"machine {self.machine} has no incident {incident}")
        return story

    def _conditions(self) -> dict[int, bool]:
        """Those that are stored, and whether each is mostly in alarm."""
        found = self._store.conditions(self.machine, self.status.baseline_id)
        return {each["condition"]: 2 * each["alarms"] > each["windows"] for each in found}

    def _family(self, number: int) -> list[int]:
        """A condition, and those merged with it."""
        merged, known = (
            label_history.merges(self._commands, self.status.baseline_id),
            self._conditions(),
        )
        if number not in known:
            have = ", ".join(map(str, known)) or "none yet"
            raise InputError(f"machine {self.machine} has no condition {number}. It has {have}")
        return [each for each in known if merged.get(each, each) == merged.get(number, number)]

    def _label(self, request: requests.Label) -> Prepared:
        fault, baseline_id = request.kind == "fault", self.status.baseline_id
        label = actions.Label(name=request.name, fault=fault, baseline_id=baseline_id)
        if request.condition is not None or not (request.incident or self.status.incident):
            present = self._state.condition if self._state else 0
            numbers = self._family(present if request.condition is None else request.condition)
            records = self._examples.windows(numbers, fault)
        else:
            story = self._story(request.incident)
            span = label_history.incident_span(story)
            label = label.model_copy(update={"incident": story[0]["id"]})
            # A fault is often named after its repair, and is worth keeping even so.
            then = self._store.baseline_at(self.machine, span[0])
            if then is None or (then != baseline_id and not fault):
                raise InputError("that incident's windows are gone, or of an earlier baseline")
            seen = [
                c["condition"]
                for c in self._store.conditions(self.machine, then, span)
                if c["alarms"]
            ]
            records = Examples(self._store, self._profile, then).windows(seen, fault, span)
            alarming = self._conditions() if then == baseline_id else {}
            numbers = [number for number in seen if alarming.get(number)]
        others = [each for each in self._commands if not _renamed(each, baseline_id, numbers)]
        if label_history.kinds(others, baseline_id).get(request.name, fault) != fault:
            raise InputError(f"{request.name!r} is already {'normal' if fault else 'a fault'}")
        example = self._examples.example(request.name, fault, numbers, records)
        return label.model_copy(update={"conditions": numbers}), self._with_healthy(example)

    def _with_healthy(self, example: State) -> bytes:
        named = label_history.names(self._commands, self.status.baseline_id)
        healthy = self._examples.healthy([*named, *example["numbers"]])
        return label_history.to_bytes([example], healthy)

    def _merge(self, gone: int, kept: int) -> Prepared:
        """The merged condition is what the kept one is, or else what the other was named."""
        baseline_id, families = self.status.baseline_id, (self._family(gone), self._family(kept))
        merged, named = (
            label_history.merges(self._commands, baseline_id),
            label_history.names(self._commands, baseline_id),
        )
        gone, kept = merged.get(gone, gone), merged.get(kept, kept)
        if gone == kept:
            raise InputError("those are already one condition")
        merge = actions.Merge(gone=gone, kept=kept, baseline_id=baseline_id)
        alarming = self._conditions()
        usual = (
            (f"Condition {kept}", False) if alarming.get(gone) and not alarming.get(kept) else None
        )
        label, numbers = named.get(kept) or usual, families[0]
        if not label and gone in named:
            label, numbers = named[gone], families[1]
        if not label:
            return merge, None
        records = self._examples.windows(numbers, label[1])
        merge = merge.model_copy(
            update={"name": label[0], "fault": label[1], "conditions": numbers}
        )
        return merge, self._with_healthy(self._examples.example(*label, numbers, records))

    def _undo(self, number: int) -> actions.Undo:
        found = next((each for each in self._commands if each.number == number), None)
        if not found:
            raise InputError(f"machine {self.machine} has no command {number}")
        if isinstance(found.action, actions.Undo) or not found.in_force:
            raise InputError(f"command {number} failed, is an undo, or has been taken back")
        if isinstance(found.action, actions.Reset) and found.action.incident:
            raise InputError(f"command {number} followed a loss, so there is nothing to go back to")
        return in_force.undo(self._store, self._commands, found)

    def learn_from(self, packed: bytes) -> Prepared:
        taught = unpack(label_history.CONDITIONS, packed)
        try:
            names = {str(each["name"]): bool(each["fault"]) for each in taught["lessons"]}
            fits = all(each["columns"] == self._profile.columns for each in taught["lessons"])
            foreign = all(each["era"] is None and each["from"] for each in taught["lessons"])
        except (KeyError, TypeError) as error:
            raise InputError("the conditions file is damaged") from error
        if not (fits and foreign and "healthy" in taught):
            raise InputError(
                "these conditions are of a machine with other channels, units, rates or windows"
            )
        known = label_history.kinds(self._commands, self.status.baseline_id)
        if clash := [name for name, fault in names.items() if known.get(name, fault) != fault]:
            raise InputError(f"{clash[0]!r} is a fault on one machine and normal on the other")
        # This machine's own healthy running, where it has shown some, says more than its sister's.
        named = label_history.names(self._commands, self.status.baseline_id)
        # A sister's scales are her own. Her examples are in the units that this machine has now.
        own = {"settings": self._profile.settings}
        healthy = self._examples.healthy(list(named)) or taught["healthy"]
        examples = [each | own for each in taught["lessons"]]
        return actions.Import(names=names), label_history.to_bytes(
            examples, healthy and healthy | own
        )


def _renamed(command: LoggedCommand, baseline_id: int, numbers: list[int]) -> bool:
    """Whether naming these conditions replaces all that the command named."""
    action = command.action
    if not isinstance(action, actions.Naming) or action.baseline_id != baseline_id:
        return False
    return bool(action.conditions) and set(action.conditions) <= set(numbers)
