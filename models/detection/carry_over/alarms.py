"""A snapshot of `MachineAlarms`, carried through an edit."""

from collections.abc import Callable

import numpy as np

from brinell.core.records import Bools, Floats, Ints, State
from brinell.models.detection.alarms import MachineAlarms
from brinell.models.detection.carry_over.expected import ExpectedEdit
from brinell.models.detection.harm import Harm
from brinell.models.expected.tolerances import tolerances_of
from brinell.models.groups import FeatureGroup
from brinell.models.numerics.column_map import ColumnMap
from brinell.models.profile import Profile
from brinell.models.profile.edit import Edit, NotCarriedError
from brinell.models.recognition import recogniser

_SMOOTHED = 2
"""The row of `Harm`'s tracks that counts in limits. The others are offsets from normal."""


def carry_detection(state: State, edit: Edit) -> State:
    before = MachineAlarms(edit.old)
    before.restore(state)  # This completes any state that a migration left.
    state, blank = before.snapshot(), MachineAlarms(edit.new).snapshot()
    old_groups, operating = _groups(edit.old), edit.new.groups[0]
    expected = ExpectedEdit(edit) if blank["expected"] else None
    if bool(expected) != bool(state["expected"]):
        raise NotCarriedError("none of its judged channels is left")
    groups = []
    for group, unlearned in zip(_groups(edit.new), blank["groups"], strict=True):
        # Conditions keep their numbers only if the detector that gave them goes on.
        place = _place(edit.old) if group is operating else edit.forerunner(group)
        history = expected.history if expected and state["warming"] else None
        carried = place is not None and _group(
            state["groups"][place],
            *(old_groups[place], group, edit),
            None if group is operating else history,
        )
        if group is operating and not carried:
            raise NotCarriedError("none of the channels that tell its conditions apart is left")
        groups.append(carried or unlearned)
    return state | {
        "groups": groups,
        "expected": expected and expected.carry(state["expected"]),
        "labeller": state["labeller"] | {"models": _recognisers(state["labeller"]["models"], edit)},
    }


def _groups(profile: Profile) -> list[FeatureGroup]:
    """In the order of a snapshot."""
    operating, health = profile.groups
    return health if health and operating is health[0] else [*health, operating]


def _place(profile: Profile) -> int:
    return next(at for at, each in enumerate(_groups(profile)) if each is profile.groups[0])


def _group(
    state: State,
    old: FeatureGroup,
    new: FeatureGroup,
    edit: Edit,
    history: Callable[[Floats], Floats] | None,
) -> State | None:
    """`history` converts the columns that follow each row of a warm-up with contexts."""
    columns = edit.watched(old.select, new.select)
    detector = _detector(state["detector"], columns, old.spec.logarithmic, history)
    if not detector:
        return None
    was, now = tolerances_of(edit.old, old.select), tolerances_of(edit.new, new.select)
    blank, harm = Harm(now, new.spec.period).snapshot(), state["harm"]
    tracks = columns.scale(harm["tracks"], 0)
    tracks[_SMOOTHED] = columns.move(harm["tracks"][_SMOOTHED], 0)
    series = ColumnMap.by_name(_series(edit.old, was.series), _series(edit.new, now.series))
    series.sources[~np.isin(np.unique(now.series), now.series[columns.kept])] = -1
    return state | {
        "detector": detector,
        "harm": {
            "pulls": columns.move(harm["pulls"], blank["pulls"]),
            "tracks": tracks,
            "flags": series.move(harm["flags"], 0),
        },
        "last": {key: state["last"][key] for key in ("condition", "alarm", "score")},
    }


def _series(profile: Profile, places: Ints) -> list[str | None]:
    return [profile.judged_series[at] if at >= 0 else None for at in np.unique(places)]


def _detector(
    state: State,
    columns: ColumnMap,
    logarithmic: Bools,
    history: Callable[[Floats], Floats] | None = None,
) -> State | None:
    """Of a `SelfFittingDetector`. None if no column that it knows is left."""
    absent = columns.move(state["absent"], True)
    if absent.all():
        return None
    if not state["detector"]:
        return state | _unfitted(state, columns, history)
    earlier = state.get("remapped")
    remapped = {
        "columns": (
            ColumnMap(**earlier["columns"]).then(columns) if earlier else columns
        ).snapshot(),
        "logarithmic": earlier["logarithmic"] if earlier else logarithmic,
    }
    of_late = columns.among(np.flatnonzero(state["absent"]), np.flatnonzero(absent))
    late = state["late"] and _detector(state["late"], of_late, logarithmic[state["absent"]])
    return state | {"remapped": remapped, "absent": absent, "late": late}


def _unfitted(
    state: State, columns: ColumnMap, history: Callable[[Floats], Floats] | None
) -> State:
    def convert(rows: Floats) -> Floats:
        own, rest = np.hsplit(rows, [columns.old_width])
        return np.hstack([columns.forward(own), history(rest) if history else rest])

    lessons = state["lessons"]
    if lessons:
        normals = [(number, columns.forward(rows)) for number, rows in lessons[0]]
        lessons = normals, list(map(columns.forward, lessons[1]))
    absent = np.zeros(len(columns.sources), bool)
    return {"sample": carry_sample(state["sample"], convert), "lessons": lessons, "absent": absent}


def carry_sample(sample: State, convert: Callable[[Floats], Floats]) -> State:
    """Of a `WarmupSample`."""
    return sample | {
        "open": [convert(rows).astype(rows.dtype) for rows in sample["open"]],
        "runs": {key: convert(run).astype(run.dtype) for key, run in sample["runs"].items()},
    }


def _recognisers(models: list[tuple[int, State]], edit: Edit) -> list[tuple[int, State]]:
    carried = []
    for place, group in enumerate(edit.new.groups[1]):
        before = edit.forerunner(group)
        for at, model in (each for each in models if each[0] == before):
            columns = edit.watched(edit.old.groups[1][at].select, group.select)
            carried.append((place, recogniser.remap(model, columns)))
    return carried
