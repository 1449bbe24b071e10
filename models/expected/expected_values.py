"""A machine's expected values: its contexts' history, its recipes and its features' models."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from brinell.core.outcomes import UNSURE
from brinell.core.quantities import DAY
from brinell.core.records import Bools, Floats, Ints, Rows, State
from brinell.models.expected import history as past
from brinell.models.expected.feature_model import FeatureModel
from brinell.models.expected.history import ContextHistory
from brinell.models.expected.recipes import Recipes
from brinell.models.expected.terms import scales_of
from brinell.models.expected.tolerances import as_read
from brinell.models.expected.tracking import OBSERVATIONS_A_DAY
from brinell.models.features.selection import FeatureSelection, shared_selection
from brinell.models.numerics.compiled import compiled
from brinell.models.numerics.sampling import EvenSample
from brinell.models.numerics.side_by_side import Each, Stack, stack_of_one
from brinell.models.profile import Profile

_SAMPLE_ROWS = 2048
_TOO_WIDE = 3.0
"""Times its usual width. In such a band even a gross fault, as of 10 K, would pass for normal."""


class Expectation(NamedTuple):
    """For a batch of rows. What is not known is NaN."""

    compensated: Rows
    """The rows as they would be at the warm-up's usual contexts."""
    recipes: Ints
    """Each row's number, or `UNSURE` if it is not judged."""
    features: Floats
    """[row, feature]: the expected values, on the scale of `FeatureSelection`."""
    bands: Floats
    """[row, judged series, 2], as `Assessed.expected`."""
    scores: Floats
    alarms: Bools
    """These two are [row, judged series], from the test for drift."""

    def then(self, later: "Expectation") -> "Expectation":
        arrays: list[Any] = [np.concatenate(pair) for pair in zip(self[1:], later[1:], strict=True)]
        return Expectation(Rows.join([self.compensated, later.compensated]), *arrays)


class ExpectedParts(NamedTuple):
    """Of each machine in a stack. After the warm-up, every one has a `whole_model`."""

    stack: Stack
    values: "list[ExpectedValues]"
    recipes: Each[Recipes] | None = None
    models: Each[FeatureModel] | None = None


class ExpectedValues:
    """Features that were unknown in the warm-up get a model of their own once they are known."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.history, self.recipes = ContextHistory(profile), Recipes(profile.machine)
        self._models: list[FeatureModel] = []
        self._needed, self._per_row = profile.groups[0].needed, 1.0
        self._changes = np.zeros(len(profile.machine.contexts))
        self._last = np.full(len(self._changes), np.nan)
        self._watched = np.unique([i for group in profile.groups[1] for i in group.select.columns])
        self._wait_for(self._watched.tolist())
        self.uncertain: list[str] = []
        """The channels whose band was too wide to judge the last window by."""

    def _wait_for(self, columns: list[int]) -> None:
        self._waiting = shared_selection(self._profile.layout, *columns) if columns else None
        self._sample = EvenSample(_SAMPLE_ROWS if len(columns) < 32 else _SAMPLE_ROWS // 2)

    def _unknown(self, rows: Rows, recipes: Ints) -> Expectation:
        shape = len(rows), len(self._profile.judged_series)
        compensated = replace(rows, features=rows.features.copy(), raw=None)
        compensated.features[:, self._watched] = np.nan
        return Expectation(
            compensated,
            recipes,
            np.full(rows.features.shape, np.nan),
            np.full((*shape, 2), np.nan),
            np.full(shape, np.nan),
            np.zeros(shape, bool),
        )

    def observe(
        self, rows: Rows, history: Floats, usable: Bools, parts: ExpectedParts
    ) -> Expectation:
        """Rows of the warm-up."""
        assert self._waiting
        sampled = parts.stack.split(np.hstack([history, self._waiting(rows)]), usable)
        readings = parts.stack.split(past.present(history), usable)
        for each, own, values in zip(parts.values, sampled, readings, strict=True):
            _count_changes(values.copy(), each._last, each._changes)
            each._sample.add(own)
        return self._unknown(rows, np.zeros(len(rows), np.int32))

    def observe_drawn(self, groups: list[tuple[FeatureSelection, Floats]], history: Floats) -> None:
        """Rows that stand in for the warm-up, as each group of features has them."""
        wholes = [self._widened(select, seen)[:, self._watched] for select, seen in groups]
        self._sample.add(np.hstack([history, np.fmax.reduce(wholes)]))
        self.history.assume_steady()

    def _gather(self, rows: Rows, history: Floats, usable: Bools) -> None:
        if self._waiting:
            self._sample.add(np.hstack([history, self._waiting(rows)])[usable])

    def finish_warmup(self, windows: int) -> None:
        if not self._sample.seen:
            return
        machine, history = self._profile.machine, self._split_sample()[0]
        # A slow sensor's reading stands for many rows, and can change only once in those.
        periods = {c: s.period for s in machine.sensors.values() for c in s.channels}
        readings = [min(1, machine.lead_sensor.period / periods[c]) for c in machine.contexts]
        self.recipes.fit(past.present(history), self._changes / readings / self._sample.seen)
        bounds = scales_of(history, [machine.signals[c].unit for c in machine.contexts]).bounds
        self.history.limit(np.where(self.recipes.discrete, [[-np.inf], [np.inf]], bounds))
        # A warm-up shorter than a day is the user's word that this machine changes faster.
        a_day = min(windows, DAY / machine.lead_sensor.period)
        self._per_row = OBSERVATIONS_A_DAY / a_day
        self._fit(windows)

    def _split_sample(self) -> list[Floats]:
        assert self._waiting
        return np.hsplit(self._sample.rows(), [-len(self._waiting.columns)])

    def _fit(self, windows: int) -> None:
        assert self._waiting
        (history, seen), columns = self._split_sample(), self._waiting.columns
        if (known := np.isnan(seen).mean(axis=0) <= 0.5).any():
            select = shared_selection(self._profile.layout, *columns[known].tolist())
            self._models.append(model := FeatureModel(self._profile, select))
            model.fit(
                seen[:, known], np.ascontiguousarray(history), self.recipes, windows, self._per_row
            )
        self._wait_for(columns[~known].tolist())

    @property
    def whole_model(self) -> FeatureModel | None:
        """Its only model, if that covers every feature."""
        return self._models[0] if len(self._models) == 1 and not self._waiting else None

    def may_fit(self, count: int) -> bool:
        return bool(self._sample.seen) and self._sample.seen + count >= self._needed

    def follow(
        self, rows: Rows, history: Floats, usable: Bools, parts: ExpectedParts | None = None
    ) -> Expectation:
        """Rows after the warm-up. With a trained model, a context may not have been read yet."""
        parts = parts or ExpectedParts(stack_of_one(len(rows)), [self])
        usable = usable & ~np.isnan(past.present(history)).any(axis=1)
        places, numbers = self.recipes.assign(
            past.present(history), rows.time, usable, parts.recipes
        )
        numbers[~usable] = UNSURE
        out = self._unknown(rows, numbers)
        starts = [0] * len(self._models)
        for each in parts.values:
            each.uncertain = []
        while self._waiting and (start := max(starts, default=0)) < len(rows):
            known = np.asarray((numbers >= 0) & ~np.isnan(self._waiting(rows)).all(axis=1))
            known[:start] = False
            taken = np.flatnonzero(known)[: self._needed - self._sample.seen]
            self._gather(rows, history, np.isin(np.arange(len(rows)), taken))
            if self._sample.seen < self._needed:
                break
            self._fit(self._needed)
            starts += [int(taken[-1]) + 1] * (len(self._models) - len(starts))
        for model, span in zip(self._models, (slice(start, None) for start in starts), strict=True):
            found = model.follow(
                model.select(rows[span]), history[span], (places[span], numbers[span]), parts.models
            )
            out.compensated.features[span, model.select.columns] = model.select.undo(
                found.compensated
            )
            out.features[span, model.select.columns] = found.expected
            main = (
                found.expected[:, model.main],
                found.margins,
                model.select.logarithmic[model.main],
            )
            out.bands[span, model.series], out.scores[span, model.series] = (
                as_read(*main),
                found.scores,
            )
            out.alarms[span, model.series] = found.alarms
            if span.start < len(rows):
                self._note_uncertain(
                    model, found.widening[parts.stack.stops - span.start - 1], parts
                )
        return out

    def _note_uncertain(self, model: FeatureModel, widening: Floats, parts: ExpectedParts) -> None:
        """From each machine's last row."""
        layout, wide = self._profile.layout, widening > _TOO_WIDE
        channels = layout.channel_of[model.select.columns[model.main]].tolist()
        names, some = [layout.channels[at] for at in channels], np.flatnonzero(wide.any(axis=1))
        for at, flags in zip(some.tolist(), wide[some].tolist(), strict=True):
            parts.values[at].uncertain += dict.fromkeys(compress(names, flags))

    def compensate(self, select: FeatureSelection, seen: Floats, history: Floats) -> Floats:
        """Earlier rows of some of the features, with nothing learned from them."""
        whole = self._widened(select, seen)
        out = np.full_like(whole, np.nan)
        history = np.ascontiguousarray(np.nan_to_num(history))
        places = self.recipes.find(past.present(history))
        for model in self._models:
            columns = model.select.columns
            out[:, columns] = model.compensate(whole[:, columns], history, places)
        return out[:, select.columns]

    def compensate_example(self, select: FeatureSelection, rows: Rows) -> Floats:
        """Stored windows come without their past, so the contexts are taken to have been steady."""
        values = self.history.values(rows)
        compensated = self.compensate(select, select(rows), past.steady(values))
        return np.where(np.isnan(values).any(axis=1, keepdims=True), np.nan, compensated)

    def deviations(self, select: FeatureSelection) -> Floats:
        """Of the warm-up's residuals."""
        whole = np.zeros(len(self._profile.layout.columns))
        for model in self._models:
            whole[model.select.columns] = model.deviations
        return whole[select.columns]

    def accept(self, normals: list[tuple[FeatureSelection, Floats]]) -> None:
        """Take these compensated centres as normal, in place of any that were given before."""
        wholes = [self._widened(select, centres) for select, centres in normals]
        for model in self._models:
            model.accept([row for whole in wholes for row in whole[:, model.select.columns]])

    def _widened(self, select: FeatureSelection, seen: Floats) -> Floats:
        whole = np.full((len(seen), len(self._profile.layout.columns)), np.nan)
        whole[:, select.columns] = seen
        return whole

    def calm(self) -> None:
        for model in self._models:
            model.calm()

    def _places(self, select: FeatureSelection) -> list[int]:
        """Among the watched features. A later release's new features move the columns."""
        return [int(place) for place in np.searchsorted(self._watched, select.columns)]

    def snapshot(self) -> State:
        return {
            "history": self.history.snapshot(),
            "recipes": self.recipes.snapshot(),
            "changes": [self._changes.copy(), self._last.copy()],
            "models": [[self._places(each.select), each.snapshot()] for each in self._models],
            "waiting": self._places(self._waiting) if self._waiting else [],
            "per_row": self._per_row,
            "sample": self._sample.snapshot(),
        }

    def restore(self, state: State | None) -> None:
        if not state:
            return
        self._per_row = state["per_row"]
        self.history.restore(state["history"])
        self.recipes.restore(state["recipes"])
        self._changes, self._last = (each.copy() for each in state["changes"])
        self._wait_for([int(self._watched[place]) for place in state["waiting"]])
        self._sample.restore(state["sample"])
        self._models = []
        for places, saved in state["models"]:
            select = shared_selection(self._profile.layout, *self._watched[places].tolist())
            self._models.append(FeatureModel(self._profile, select))
            self._models[-1].restore(saved)


@compiled
def _count_changes(values: Floats, last: Floats, changes: Floats) -> None:
    for row in values:
        for context, value in enumerate(row):
            changes[context] += abs(value - last[context]) > 0
            last[context] = value
