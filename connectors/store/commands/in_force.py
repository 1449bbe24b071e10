"""What holds for a machine without one of its commands, worked out from the log of the others."""

from brinell.connectors.store.reader import LoggedCommand, StoreReader
from brinell.core import actions
from brinell.core.outcomes import EventKind

_INCIDENTS = 8
"""The most recent that commands were about. An undo can bring back none older."""
_UNDONE = 32


def undo(store: StoreReader, commands: list[LoggedCommand], undone: LoggedCommand) -> actions.Undo:
    others = [each for each in commands if each.in_force and each is not undone]
    others = [each for each in others if not isinstance(each.action, actions.Note)]
    about = list(dict.fromkeys(c.action.incident for c in reversed(others) if c.action.incident))
    shelved_until, acknowledged, names = 0, dict[str, int](), dict[str, str]()
    cancelled = {n for each in about[:_INCIDENTS] for n in _before_last_escalation(store, each)}
    for command in others:
        match action := command.action:
            case actions.Shelve():
                shelved_until = action.until
            case actions.EndShelf() if action.until == shelved_until:
                shelved_until = 0
            case actions.Acknowledge() if command.number not in cancelled:
                acknowledged[action.incident] = command.number
            case actions.Label() if action.fault:
                names[action.incident] = action.name
    return actions.Undo.of(undone.number, undone.action).model_copy(
        update={
            "shelved_until": shelved_until,
            "taken_back": [*[c.number for c in commands if c.undone_by][-_UNDONE:], undone.number],
            "acknowledged": {k: v for k, v in acknowledged.items() if k in about[:_INCIDENTS]},
            "names": {k: v for k, v in names.items() if k in about[:_INCIDENTS]},
        }
    )


def _before_last_escalation(store: StoreReader, incident: str) -> list[int]:
    """An escalation cancels every acknowledgement before it."""
    story = store.story(incident)
    escalations = [at for at, e in enumerate(story) if e["kind"] == EventKind.INCIDENT_ESCALATED]
    return [each["command"] for each in story[: max(escalations, default=0)] if "command" in each]


def baseline_without(commands: list[LoggedCommand], reset: int, present: int) -> int:
    """The id of the baseline that holds once this maintenance is taken back."""
    before: dict[int, int] = {}

    def take_back(number: int) -> int | None:
        baseline_id = before.pop(number, None)
        if baseline_id is None or not (later := [each for each in before if each > number]):
            return baseline_id
        before[later[0]] = baseline_id
        return None

    for command in (each for each in commands if each.state != "failed"):
        if isinstance(command.action, actions.Reset):
            before[command.number] = command.baseline_id
        elif isinstance(command.action, actions.Undo):
            take_back(command.action.number)
    return present if (found := take_back(reset)) is None else found
