"""The expected values of some of a machine's features: fitted on a sample, and then tracked."""

from dataclasses import dataclass

import numpy as np

from brinell.core.quantities import Quantity, quantity_of
from brinell.core.records import Bools, Floats, Ints, State
from brinell.models.detectors.aad_adp.covariance import resolution, tame
from brinell.models.detectors.protocol import fill_gaps
from brinell.models.expected import neighbours, regression, terms, tracking
from brinell.models.expected.history import GAP, present
from brinell.models.expected.recipes import Recipes
from brinell.models.expected.tolerances import tolerances_of
from brinell.models.features.selection import FeatureSelection
from brinell.models.numerics.compact import regrow, shrink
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
        self._usual: Floats
        self._floors: Floats
        """Above 0 for a feature that is modelled by its ratio to the usual value."""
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
        self._usual = np.median(seen, axis=0)
        # Vibration grows with load by a factor, and so does its noise.
        by_ratio = (kinds == Quantity.VIBRATION) & (np.quantile(seen, 0.01, axis=0) > 0)
        self._floors = np.where(by_ratio, _QUIETEST * self._usual, 0)
        sizes = self._sizes(seen)
        targets = tame(self._targets(seen), sizes)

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
        self.deviations = self._differences(deviations, self._usual)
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
        self._parts = planned, fitted, others, drift

    def _sizes(self, seen: Floats) -> Floats:
        """Each feature's tolerance, on the scale of the targets."""
        sizes = self._tolerances.around(self._usual)
        sizes = np.where(sizes > 0, sizes, _LEAST_SHARE * np.abs(self._usual))
        sizes = np.maximum(
            sizes, resolution(seen, self.select.logarithmic) * (np.ptp(seen, axis=0) > 0)
        )
        return np.asarray(np.maximum(self._targets((self._usual + sizes)[None])[0], 1e-30))

    def _targets(self, seen: Floats) -> Floats:
        """Less the usual value, or as the logarithm of the ratio to it."""
        targets, ratio = seen - self._usual, self._floors > 0
        targets[:, ratio] = np.log(
            np.maximum(seen[:, ratio], self._floors[ratio]) / self._usual[ratio]
        )
        return targets

    def _values(self, targets: Floats) -> Floats:
        values, ratio = targets + self._usual, self._floors > 0
        values[:, ratio] = self._usual[ratio] * np.exp(targets[:, ratio].clip(max=50))
        return values

    def _differences(
        self, changes: Floats, values: Floats, of: Ints | slice = slice(None)
    ) -> Floats:
        """Changes of the targets, in the features' own units."""
        return np.where(self._floors[of] > 0, values * np.expm1(changes.clip(max=50)), changes)

    def follow(self, seen: Floats, history: Floats, places: Ints, numbers: Ints) -> Prediction:
        """It may learn from these rows. A negative recipe's number marks one that is not judged."""
        targets, shape = self._targets(seen), (len(seen), len(self.main))
        predicted, widening = np.full(seen.shape, np.nan), np.full(seen.shape, np.nan)
        results = np.full((shape[0], tracking.SCORE + 1, shape[1]), np.nan)
        alarms = np.zeros(shape, bool)
        tracking.track(
            (targets, history, places, numbers), self._parts, (predicted, widening, results, alarms)
        )
        residuals = (targets - predicted) / widening
        predicted[:, self.main] += results[:, tracking.SUGGESTED]
        expected = self._values(predicted)
        margins = self._differences(results[:, tracking.LIMIT], expected[:, self.main], self.main)
        drift = results[:, tracking.SCORE], alarms
        return Prediction(
            self._values(residuals), expected, margins, *drift, widening[:, self.main]
        )

    def compensate(self, seen: Floats, history: Floats, places: Ints) -> Floats:
        """Earlier rows, with nothing learned from them. NaN where the recipe is not known."""
        planned, fitted, _, _ = self._parts
        offsets = np.where(places[:, None] >= 0, fitted.offsets[places], np.nan)
        design = terms.design_matrix(history, planned)
        predicted = design @ fitted.coefficients[:-1] + offsets
        predicted[terms.are_wild(design)] = np.nan
        return self._values(self._targets(seen) - predicted)

    def accept(self, taught: list[Floats]) -> None:
        """Take these compensated values as normal too, in place of any that were taught before."""
        residuals = self._targets(np.array([self._usual, *taught]))
        self._parts[3].normal[:] = np.nanmin(residuals, axis=0), np.nanmax(residuals, axis=0)

    def calm(self) -> None:
        self._parts[3].tracks[:] = 0

    def snapshot(self) -> State:
        own = {"usual": self._usual, "floors": self._floors, "deviations": self.deviations}
        return own | {"parts": [shrink(part._asdict()) for part in self._parts]}

    def restore(self, state: State) -> None:
        self._usual, self._floors = state["usual"], state["floors"]
        self.deviations = state["deviations"]
        parts = zip(_PARTS, state["parts"], strict=True)
        self._parts = tuple(kind(**regrow(each)) for kind, each in parts)
