"""The expected values of some of a machine's features: fitted on a sample, and then tracked."""

from dataclasses import dataclass

import numpy as np

from brinell.core.quantities import Quantity, quantity_of
from brinell.core.records import Arrays, Bools, Floats, Ints, State
from brinell.models.detectors.aad_adp.covariance import resolution, tame
from brinell.models.detectors.protocol import fill_gaps
from brinell.models.expected import neighbours, regression, terms, tracking
from brinell.models.expected.history import GAP, present
from brinell.models.expected.recipes import Recipes
from brinell.models.expected.targets import TargetScale
from brinell.models.expected.tolerances import tolerances_of
from brinell.models.features.selection import FeatureSelection
from brinell.models.numerics.compact import regrow, shrink
from brinell.models.numerics.side_by_side import Each, Listed, listed, stack_of_one
from brinell.models.profile import Profile

_LEAST_SHARE = 0.03
"""Of its level: the tolerance of a channel whose unit says nothing."""
_QUIETEST = 0.01
"""A share of the usual vibration. A logarithm needs some floor."""
_WILD = 1e-9
"""The weight of a row whose history holds an error code."""
_PARTS = terms.Terms, regression.Regression, neighbours.Neighbours, tracking.Drift


@dataclass(frozen=True)
class Prediction:
    """On the scale of `FeatureSelection`, and NaN for a row that is not judged."""

    compensated: Floats
    """[row, feature]: the usual value plus the residual, which is shrunk as the band widens."""
    expected: Floats
    """[row, feature]"""
    margins: Floats
    """[row, channel]: how far the main feature may lie from its expected value."""
    scores: Floats
    alarms: Bools
    """[row, channel]: of the test for drift."""
    widening: Floats
    """[row, channel]: how many times as wide the band is as at the end of the warm-up."""


class FeatureModel:
    def __init__(self, profile: Profile, select: FeatureSelection) -> None:
        self._profile, self.select = profile, select
        self._tolerances = tolerances_of(profile, select)
        self.main: Ints = np.flatnonzero(self._tolerances.is_main)
        """Each channel's main feature."""
        self.series: Ints = self._tolerances.series[self.main]
        self.scale: TargetScale
        self.arrays: Listed = None
        self.deviations: Floats
        """Of the warm-up's residuals."""
        self._parts: tuple[
            terms.Terms, regression.Regression, neighbours.Neighbours, tracking.Drift
        ]

    def fit(
        self, seen: Floats, history: Floats, recipes: Recipes, span: int, per_row: float
    ) -> None:
        """The rows are an even sample of `span` windows, each worth `per_row` observations."""
        machine, columns = self._profile.machine, self._profile.layout.columns
        watched = [columns[index] for index in self.select.columns]
        kinds = np.array([None if c.waveform else quantity_of(c.unit) for c in watched])
        seen, places = fill_gaps(seen), recipes.find(present(history))
        seen, history, places = seen[places >= 0], history[places >= 0], places[places >= 0]
        usual = np.median(seen, axis=0)
        # Vibration grows with load by a factor, and so does its noise.
        by_ratio = (kinds == Quantity.VIBRATION) & (np.quantile(seen, 0.01, axis=0) > 0)
        self.scale = TargetScale(usual, np.where(by_ratio, _QUIETEST * usual, 0))
        sizes = self._sizes(seen)
        targets = tame(self.scale.targets(seen), sizes)

        units = [machine.signals[name].unit for name in machine.contexts]
        heats = bool({*kinds} & {Quantity.TEMPERATURE, Quantity.UNKNOWN})
        planned, prior = terms.plan(
            terms.scales_of(history, units), units, ~recipes.discrete, heats
        )
        doubts = tracking.GAP_LEVERAGE * history[:, GAP] * heats
        weights = 1 / (1 + doubts)
        weights *= span * per_row / weights.sum()
        floor = np.where(self._tolerances.is_main, sizes / tracking.DRIFT_DEVIATIONS, np.inf)
        design = terms.design_matrix(history, planned)
        weights[terms.are_wild(design)] *= _WILD
        fitted, residuals = regression.fit(
            design, prior, targets, weights, (places, recipes.room), floor
        )
        residuals = tame(residuals, sizes)
        others = neighbours.fit(np.ascontiguousarray(residuals[:, self.main]), weights)
        deviations = np.sqrt(np.average(residuals**2, axis=0, weights=weights))
        self.deviations = self.scale.differences(deviations, self.scale.usual)
        noise = tracking.DRIFT_DEVIATIONS * deviations
        limits = np.maximum(sizes, noise)
        # With a context unread, all that the contexts explained is unknown.
        explained = (targets - residuals).std(axis=0) / limits * tracking.DRIFT_DEVIATIONS
        constants = per_row, explained.max(initial=1) ** 2, tracking.GAP_LEVERAGE * heats
        drift = tracking.Drift(
            self.main,
            self._tolerances.side,
            sizes,
            noise,
            limits,
            np.zeros((2, len(sizes))),
            tracking.start_tracks(len(self.main)),
            np.array(constants),
            np.zeros(1),
        )
        self._take([part._asdict() for part in (planned, fitted, others, drift)])

    def _take(self, parts: list[Arrays]) -> None:
        """In one layout, so that the models of all machines are of one type to a kernel."""
        self._parts = tuple(
            kind(**{name: np.ascontiguousarray(each) for name, each in part.items()})
            for kind, part in zip(_PARTS, parts, strict=True)
        )
        self.arrays = listed(self._parts)

    def _sizes(self, seen: Floats) -> Floats:
        """Each feature's tolerance, on the scale of the targets."""
        sizes = self._tolerances.around(self.scale.usual)
        sizes = np.where(sizes > 0, sizes, _LEAST_SHARE * np.abs(self.scale.usual))
        sizes = np.maximum(
            sizes, resolution(seen, self.select.logarithmic) * (np.ptp(seen, axis=0) > 0)
        )
        return np.asarray(
            np.maximum(self.scale.targets((self.scale.usual + sizes)[None])[0], 1e-30)
        )

    def follow(
        self,
        seen: Floats,
        history: Floats,
        recipes: tuple[Ints, Ints],
        each: "Each[FeatureModel] | None" = None,
    ) -> Prediction:
        """It may learn from these rows. `recipes` are places, and numbers that are negative for a
        row that is not judged."""
        arrays, stack, scale = self.arrays, stack_of_one(len(seen)), self.scale
        if each:
            arrays, stack = each.arrays, each.stack
            scales = np.array([part.scale for part in each.parts]).repeat(stack.counts, axis=0)
            scale = TargetScale(*scales.swapaxes(0, 1))
        targets, shape = scale.targets(seen), (len(seen), len(self.main))
        predicted, widening = np.full(seen.shape, np.nan), np.full(seen.shape, np.nan)
        results = np.full((shape[0], tracking.SCORE + 1, shape[1]), np.nan)
        alarms = np.zeros(shape, bool)
        out = predicted, widening, results, alarms
        tracking.track(arrays, stack.spans, (targets, history, *recipes), out)
        residuals = (targets - predicted) / widening
        predicted[:, self.main] += results[:, tracking.SUGGESTED]
        expected = scale.values(predicted)
        margins = scale.differences(results[:, tracking.LIMIT], expected[:, self.main], self.main)
        drift = results[:, tracking.SCORE], alarms
        return Prediction(
            scale.values(residuals), expected, margins, *drift, widening[:, self.main]
        )

    def compensate(self, seen: Floats, history: Floats, places: Ints) -> Floats:
        """Earlier rows, with nothing learned from them. NaN where the recipe is not known."""
        planned, fitted, _, _ = self._parts
        offsets = np.where(places[:, None] >= 0, fitted.offsets[places], np.nan)
        design = terms.design_matrix(history, planned)
        predicted = design @ fitted.coefficients[:-1] + offsets
        predicted[terms.are_wild(design)] = np.nan
        return self.scale.values(self.scale.targets(seen) - predicted)

    def accept(self, taught: list[Floats]) -> None:
        """Take these compensated values as normal too, in place of any that were taught before."""
        residuals = self.scale.targets(np.array([self.scale.usual, *taught]))
        self._parts[3].normal[:] = np.nanmin(residuals, axis=0), np.nanmax(residuals, axis=0)

    def calm(self) -> None:
        self._parts[3].tracks[:] = 0

    def snapshot(self) -> State:
        own = self.scale._asdict() | {"deviations": self.deviations}
        return own | {"parts": [shrink(part._asdict()) for part in self._parts]}

    def restore(self, state: State) -> None:
        self.scale = TargetScale(state["usual"], state["floors"])
        self.deviations = state["deviations"]
        self._take([regrow(each) for each in state["parts"]])
