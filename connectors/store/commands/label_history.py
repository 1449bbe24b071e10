"""What a machine has been taught, worked out from its log of commands.

The log is the only record. Each teaching command carries the whole training set to the flow, so
taking one back is just teaching the rest again. In the stored form, each named example is one of
the `lessons`, and its `era` is the id of its baseline, or None if another machine showed it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brinell.connectors.store.reader import EVER, LoggedCommand, Span, StoreReader, resolution
from brinell.connectors.store.schema import Phase, Records, Shape, Tier
from brinell.core.actions import Action, Import, Merge, Naming
from brinell.core.commands import Command
from brinell.core.errors import InputError
from brinell.core.formats import Format
from brinell.core.packing import pack, unpack
from brinell.core.records import State
from brinell.core.settings.plant import MIN_WARMUP
from brinell.models.detectors.aad_adp.clouds import MAX_TAUGHT
from brinell.models.profile import Profile
from brinell.models.profile.edit import edit_between

CONDITIONS = Format[State, []]("conditions")
_NORMAL_WINDOWS, _FAULT_WINDOWS = 1024, 128
_EXAMPLE_VALUES = 2**18


def in_force(commands: list[LoggedCommand]) -> list[Action]:
    return [each.action for each in commands if each.in_force]


def _namings(commands: list[LoggedCommand]) -> list[Naming]:
    return [action for action in in_force(commands) if isinstance(action, Naming)]


def merges(commands: list[LoggedCommand], baseline_id: int) -> dict[int, int]:
    """The condition that each merged one now belongs to."""
    into: dict[int, int] = {}
    for action in _namings(commands):
        if isinstance(action, Merge) and action.baseline_id == baseline_id:
            into = {old: action.kept if new == action.gone else new for old, new in into.items()}
            into[action.gone] = action.kept
    return into


def names(commands: list[LoggedCommand], baseline_id: int) -> dict[int, tuple[str, bool]]:
    """Each named condition's name, and whether it is a fault."""
    merged = merges(commands, baseline_id)
    return {
        merged.get(number, number): (action.name, action.fault)
        for action in _namings(commands)
        if action.baseline_id == baseline_id
        for number in action.conditions
    }


def kinds(commands: list[LoggedCommand], baseline_id: int) -> dict[str, bool]:
    """Every name in use, and whether it is a fault."""
    found: dict[str, bool] = {}
    for action in in_force(commands):
        if isinstance(action, Import):
            found |= action.names
        elif isinstance(action, Naming) and action.name:
            applies = action.fault or action.baseline_id == baseline_id
            found |= {action.name: action.fault} if applies else {}
    return found


def incident_span(story: list[State]) -> Span:
    end = resolution(story)
    return story[0]["nanoseconds"], end["nanoseconds"] if end else EVER[1]


@dataclass(frozen=True)
class Examples:
    """Windows of one machine's present baseline, from the store."""

    store: StoreReader
    profile: Profile
    baseline_id: int

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.profile)

    def _most(self, usual: int, conditions: int) -> int:
        room = _EXAMPLE_VALUES // len(self.shape.features) // max(1, conditions)
        return max(2 * MIN_WARMUP, min(usual, room))

    def windows(self, conditions: list[int], fault: bool, span: Span | None = None) -> Records:
        """With a span, those of them that were in alarm then."""
        most = self._most(_FAULT_WINDOWS if fault else _NORMAL_WINDOWS, len(conditions))
        parts = [
            self.store.sample(
                *(self.profile.name, self.shape, self.baseline_id, condition, most),
                span=span or EVER,
                alarm=True if span else None,
                latest=not fault,
            )
            for condition in conditions
        ]
        longest = sorted(parts, key=lambda part: -len(part))[:MAX_TAUGHT]
        kept = [part for part in longest if fault or len(part) >= MIN_WARMUP]
        return np.concatenate([np.empty(0, self.shape.dtype), *kept])

    def example(self, name: str, fault: bool, numbers: list[int], records: Records) -> State:
        if len(records) < MIN_WARMUP:
            raise InputError(
                f"too few windows of it are stored to learn from: it takes about "
                f"{MIN_WARMUP * 4 // 3}. Let it run a little longer"
            )
        facts = {"name": name, "fault": fault, "numbers": numbers, "era": self.baseline_id}
        return facts | self.described(records)

    def healthy_windows(self, leave_out: list[int]) -> Records:
        machine, found = (
            self.profile.name,
            self.store.conditions(self.profile.name, self.baseline_id),
        )
        calm = [c["condition"] for c in found if 2 * c["alarms"] < c["windows"]]
        calm = [number for number in calm if number not in leave_out][:MAX_TAUGHT]
        most = self._most(_FAULT_WINDOWS, len(calm))
        parts = [
            self.store.sample(machine, self.shape, self.baseline_id, n, most, alarm=False)
            for n in calm
        ]
        if sum(map(len, parts)) < most // 2 and 0 not in leave_out:
            parts += [
                self.store.sample(
                    machine, self.shape, self.baseline_id, 0, most, phase=Phase.WARMUP
                )
            ]
        return np.concatenate([np.empty(0, self.shape.dtype), *parts])

    def healthy(self, leave_out: list[int]) -> State | None:
        records = self.healthy_windows(leave_out)
        return self.described(records) if len(records) >= MIN_WARMUP else None

    def described(self, records: Records) -> State:
        windows = {name: records[name] for name in ("faults", "fresh", "condition", "context")}
        windows["features"] = self.shape.features_of(records)
        return {
            "columns": self.profile.columns,
            "settings": self.profile.settings,
            "windows": windows,
        }


def to_bytes(examples: list[State], healthy: State | None) -> bytes:
    return pack(CONDITIONS, {"lessons": examples, "healthy": healthy})


def taught_by(command: Command) -> bytes | None:
    """The packed examples that a command added to the training set which it carries."""
    action, taught = command.action, command.training_set
    if taught and isinstance(action, Import):
        foreign = (each for each in taught["lessons"] if each["era"] is None)
        return to_bytes([e for e in foreign if e["name"] in action.names], taught["healthy"])
    if taught and isinstance(action, Naming) and action.name:
        return to_bytes(taught["lessons"][-1:], taught["healthy"])
    return None


def training_set(
    store: StoreReader, commands: list[LoggedCommand], baseline_id: int, new: bytes | None = None
) -> State:
    """From the commands in force, and the examples of one that is being given."""
    logged = [each for each in commands if each.in_force and each.action.TEACHES and each.number]
    examples: list[State] = []
    healthy = None
    for packed in filter(None, [*(store.examples(each.number) for each in logged), new]):
        taught = unpack(CONDITIONS, packed)
        healthy = taught["healthy"] or healthy
        for example in taught["lessons"]:
            if example["fault"] or example["era"] in (baseline_id, None):
                examples = [
                    *filter(None, (_superseded(each, example) for each in examples)),
                    example,
                ]
    merged = [[baseline_id, gone, kept] for gone, kept in merges(commands, baseline_id).items()]
    return {"lessons": examples, "healthy": healthy, "merges": merged}


def _superseded(old: State, new: State) -> State | None:
    """What is left of an example once some of its conditions are named anew."""
    if old["era"] is None:
        again = new["era"] is None and old["name"] == new["name"] and old["from"] == new["from"]
        return None if again else old
    if old["era"] != new["era"]:
        return old
    kept = ~np.isin(old["windows"]["condition"], new["numbers"])
    numbers = [number for number in old["numbers"] if number not in new["numbers"]]
    if kept.sum() < MIN_WARMUP or (old["numbers"] and not numbers):
        return None
    return old | {"numbers": numbers, "windows": {k: v[kept] for k, v in old["windows"].items()}}


def for_a_sister(store: StoreReader, machine: str) -> bytes:
    """The named conditions, as a file that another machine of the same kind can be taught."""
    commands, span = store.commands(machine), store.span(machine)
    baseline_id = store.baseline_at(machine, span[1]) if span else None
    taught = training_set(store, commands, baseline_id or 0)
    if not taught["lessons"]:
        raise InputError(f"machine {machine} has no named conditions")
    foreign: State = {"era": None, "numbers": [], "from": machine}
    newest = next(store.chunks(machine, (span[1], span[1]), Tier.HOUR), None) if span else None
    settings = store.shapes[newest["shape"]].settings if newest else ""
    lessons = [_under(settings, each) | foreign for each in taught["lessons"]]
    return to_bytes(lessons, taught["healthy"] and _under(settings, taught["healthy"]))


def _under(settings: str, example: State) -> State:
    """An example from before an edit of the plant file, as it would be after it."""
    if not settings or example.get("settings", settings) == settings:
        return example
    edit = edit_between(example["settings"], settings)
    windows = edit.windows(example["windows"])
    return example | {"columns": edit.new.columns, "settings": settings, "windows": windows}
