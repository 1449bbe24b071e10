"""What a command can ask, once the request has been checked against the machine's history.

Their fields are stored, in the store's log and in messages.
"""

from typing import Annotated, ClassVar

from pydantic import AliasChoices, Field, ValidationError

from brinell.core.errors import InputError
from brinell.core.events import show_time
from brinell.core.records import State
from brinell.core.settings.schema import Table

_STORED_ID = Field(validation_alias=AliasChoices("era", "baseline_id"), serialization_alias="era")


class Action(Table):
    NAME: ClassVar[str]
    TEACHES: ClassVar[bool] = False

    incident: str = ""
    """The incident that it is about, if any."""

    @property
    def arguments(self) -> State:
        return self.model_dump(by_alias=True, exclude_unset=True)

    def describe(self) -> str:
        """What was done, to follow the name of who did it."""
        raise NotImplementedError


class Naming(Action):
    """Gives conditions of one baseline a name, as a fault or as normal."""

    TEACHES = True

    baseline_id: Annotated[int, _STORED_ID]
    name: str = ""
    fault: bool = False
    conditions: list[int] = Field(default_factory=list)

    def concerns(self, incident: str, condition: int | None) -> bool:
        """`condition` is the one that is in alarm now, if any."""
        return self.incident == incident or condition in self.conditions


class Label(Naming):
    NAME = "label"

    def describe(self) -> str:
        conditions = f"condition {', '.join(map(str, self.conditions))}"
        subject = f"incident {self.incident}" if self.incident else conditions
        return f"named {subject} {self.name!r}, {'a fault' if self.fault else 'as normal'}"


class Merge(Naming):
    """It has a name only if one of the two passes its own to the other."""

    NAME = "merge"

    gone: int
    kept: int

    def describe(self) -> str:
        return f"merged condition {self.gone} into {self.kept}"


class Import(Action):
    NAME = "import"
    TEACHES = True

    names: dict[str, bool]
    """Whether each is a fault."""

    def describe(self) -> str:
        return f"taught it {', '.join(map(repr, self.names))}"


class Retrain(Action):
    NAME = "retrain"

    def describe(self) -> str:
        return "taught it again the faults that fit its new settings"


class Acknowledge(Action):
    NAME = "ack"

    def describe(self) -> str:
        return f"acknowledged incident {self.incident}"


class CallFalse(Acknowledge):
    NAME = "false"

    def describe(self) -> str:
        return f"called incident {self.incident} false"


class Shelve(Action):
    NAME = "shelve"

    until: int = Field(ge=0, lt=2**62)

    def describe(self) -> str:
        return f"shelved it until {str(show_time(self.until, True))[:19]} UTC"


class EndShelf(Action):
    """Given by the monitor itself, where the data's time lags behind its own."""

    NAME = "end_shelf"

    until: int = Field(ge=0, lt=2**62)

    def describe(self) -> str:
        return "ended its shelf, whose time is up although its data is stamped earlier"


class Note(Action):
    """It is only logged, and changes nothing in the monitor."""

    NAME = "note"

    text: str = ""
    work_order: str = ""

    def describe(self) -> str:
        order = f" under work order {self.work_order}" if self.work_order else ""
        words = f": {' '.join(self.text.split())}" if self.text else ""
        return f"noted incident {self.incident}{order}{words}"


class Reset(Action):
    """With an `incident`, nothing was mended: the machine's learning was lost while it was open."""

    NAME = "reset"

    found: str = ""
    done: str = ""
    opened: int = 0
    level: int = 0
    """These two are the incident's."""

    def describe(self) -> str:
        if self.incident:
            return (
                "found that what the machine had learned is lost. The alarm can no longer be "
                "judged, so it stands, and nothing is learned, until you record maintenance"
            )
        told = {"Found": self.found, "Done": self.done}
        parts = [
            f"{key}: {' '.join(text.split()).rstrip('.')}" for key, text in told.items() if text
        ]
        return ". ".join(["recorded maintenance, so it learns a new baseline", *parts])


class Undo(Action):
    NAME = "undo"

    number: int
    action: str
    its_arguments: Annotated[
        State,
        Field(
            validation_alias=AliasChoices("arguments", "its_arguments"),
            serialization_alias="arguments",
        ),
    ]
    shelved_until: int | None = Field(None, ge=0, lt=2**62)
    """What the other commands in the log leave in force, as do the keys below. The first release
    gave none of them."""
    acknowledged: dict[str, int] = Field(default_factory=dict)
    """By incident, the number of the command."""
    names: dict[str, str] = Field(default_factory=dict)
    """By incident."""
    taken_back: list[int] = Field(default_factory=list)
    """The numbers of the latest commands that are undone, with this one."""

    @classmethod
    def of(cls, number: int, undone: Action) -> "Undo":
        undo = cls(number=number, action=undone.NAME, its_arguments=undone.arguments)
        return undo.model_copy(update={"incident": undone.incident}) if undone.incident else undo

    @property
    def undone(self) -> Action:
        return parse_action(self.action, self.its_arguments)

    def describe(self) -> str:
        return f"took back command {self.number} ({self.action})"


_KINDS: tuple[type[Action], ...]
_KINDS = Label, Merge, Import, Retrain, Acknowledge, CallFalse, Shelve, EndShelf, Note, Reset, Undo


def parse_action(name: object, arguments: object) -> Action:
    try:
        return next(kind for kind in _KINDS if name == kind.NAME).model_validate(arguments)
    except (StopIteration, ValidationError) as error:
        raise InputError("it is not one that this Brinell knows") from error
