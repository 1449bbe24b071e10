"""Contexts that are not measurements but labels, such as a recipe's number."""

import numpy as np

from brinell.core.outcomes import UNSURE
from brinell.core.records import SECOND, Bools, Floats, Ints, State
from brinell.core.settings.plant import Machine
from brinell.models.numerics.compiled import compiled
from brinell.models.numerics.side_by_side import Each, Listed, alone, listed

MAX_RECIPES = 256
_MOST_CHANGES = 0.2
"""A recipe lasts. Whole numbers that change on a larger share of readings are a measurement."""

_CURRENT, _SINCE, _FOUND, _KEPT, _ROWS = range(5)
_NUMBER, _LAST_SEEN = range(2)


class Recipes:
    """A recipe is one value of each discrete context. With none of those, there is one recipe.

    Beyond `MAX_RECIPES`, the one that is longest unseen is forgotten, but never the warm-up's.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.discrete = np.zeros(len(machine.contexts), bool)
        self._keys = np.zeros((1, 0))
        self._facts, self._tally = np.zeros((1, 2), np.int64), np.array([0, 0, 1, 1, 0])
        self._list_arrays()

    def _list_arrays(self) -> None:
        discrete = np.flatnonzero(self.discrete).copy()
        self.arrays = listed((discrete, self._keys, self._facts, self._tally))

    @property
    def room(self) -> int:
        return len(self._keys)

    @property
    def known_in_warmup(self) -> int:
        """They have the lowest numbers."""
        return int(self._tally[_KEPT])

    def fit(self, values: Floats, changes: Floats) -> None:
        """`values` are a sample of the warm-up, and `changes` each context's share of changes."""
        channels = [self._machine.signals[name] for name in self._machine.contexts]
        labels = (values == np.rint(values)).all(axis=0) & (changes < _MOST_CHANGES)
        self.discrete = np.array(
            [
                each.tolerance == 0 or (label and not each.unit and (each.tolerance or 0) < 1)
                for each, label in zip(channels, labels, strict=True)
            ]
        )
        if not self.discrete.any():
            return
        keys, firsts = np.unique(values[:, self.discrete], axis=0, return_index=True)
        keys = keys[np.argsort(firsts)][: MAX_RECIPES // 2]
        self._keys = np.full((MAX_RECIPES, keys.shape[1]), np.nan)
        self._keys[: len(keys)], self._facts = keys, np.full((MAX_RECIPES, 2), -1)
        self._facts[: len(keys), _NUMBER] = np.arange(len(keys))
        self._tally = np.array([UNSURE, 0, len(keys), len(keys), 0])
        self._list_arrays()

    def assign(
        self, values: Floats, time: Ints, running: Bools, each: "Each[Recipes] | None" = None
    ) -> tuple[Ints, Ints]:
        """Each row's place in the tables and its recipe's number, or `UNSURE` while it settles."""
        places, numbers = np.zeros(len(values), np.int64), np.zeros(len(values), np.int32)
        each, readings = each or alone(self, len(values)), (values.copy(), np.array(time), running)
        settle = float(self._machine.settle * SECOND)
        _assign_each(each.arrays, each.stack.spans, readings, settle, (places, numbers))
        return places, numbers

    def find(self, values: Floats) -> Ints:
        """The places of earlier rows, and -1 for a recipe that is not known."""
        matches = (values[:, None, self.discrete] == self._keys).all(axis=2)
        return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)

    def describe(self, values: Floats) -> str:
        named = zip(self._machine.contexts, values, self.discrete, strict=True)
        return ", ".join(f"{name} {value:.12g}" for name, value, discrete in named if discrete)

    def snapshot(self) -> State:
        state = {"keys": self._keys, "facts": self._facts, "tally": self._tally}
        return {"discrete": self.discrete} | {name: each.copy() for name, each in state.items()}

    def restore(self, state: State) -> None:
        self.discrete, self._keys = state["discrete"], state["keys"].copy()
        self._facts, self._tally = state["facts"].copy(), state["tally"].copy()
        self._list_arrays()


@compiled
def _matches(key: Floats, row: Floats, discrete: Ints) -> bool:
    different = 0
    for i, context in enumerate(discrete):
        different += key[i] != row[context]
    return different == 0


@compiled
def _assign(
    readings: tuple[Floats, Ints, Bools],
    settle: float,
    state: tuple[Ints, Floats, Ints, Ints],
    span: range,
    out: tuple[Ints, Ints],
) -> None:
    values, time, running = readings
    discrete, keys, facts, tally = state
    for index in span:
        row, here = values[index], tally[_CURRENT]
        if running[index] and (here < 0 or not _matches(keys[here], row, discrete)):
            oldest = tally[_KEPT]
            for here in range(len(keys)):
                if _matches(keys[here], row, discrete):
                    break
                if here > oldest and facts[here, _LAST_SEEN] < facts[oldest, _LAST_SEEN]:
                    oldest = here
            else:
                here = oldest
                for i, context in enumerate(discrete):
                    keys[here, i] = row[context]
                facts[here, _NUMBER] = tally[_FOUND]
                tally[_FOUND] += 1
            tally[_SINCE] = time[index] - int(settle) * (tally[_CURRENT] < 0)
            tally[_CURRENT] = here
        tally[_ROWS] += 1
        out[0][index], out[1][index] = here, UNSURE
        if running[index]:
            facts[here, _LAST_SEEN] = tally[_ROWS]
            if abs(time[index] - tally[_SINCE]) >= settle:
                out[1][index] = facts[here, _NUMBER]


@compiled
def _assign_each(
    machines: Listed,
    spans: Ints,
    readings: tuple[Floats, Ints, Bools],
    settle: float,
    out: tuple[Ints, Ints],
) -> None:
    for place, start, stop in spans:
        if len(machines[place][0]):
            _assign(readings, settle, machines[place], range(start, stop), out)
