"""Any detector behind any reduction.

The reduction is fitted again whenever a condition is taught, so conditions are told apart on all
the features, where their numbers outlast that. A sample of the warm-up is kept to refit on.
"""

from dataclasses import replace

import numpy as np

from brinell.core.records import Arrays, Floats, Verdicts, spaced
from brinell.core.settings.plant import Detection, Reduction
from brinell.models.detectors import reduction
from brinell.models.detectors.aad_adp import clouds, covariance
from brinell.models.detectors.aad_adp.partition import partition
from brinell.models.detectors.one_class import novelty
from brinell.models.detectors.one_class.detector import OneClass
from brinell.models.detectors.protocol import Detector, DetectorSpec, Explanation, Normal, fill_gaps
from brinell.models.numerics.sampling import RUN

_KEPT_ROWS = 512
_FAR = 25
"""A mean squared deviation that no normal condition holds, whatever the reduction sees."""


def chosen_reduction(settings: Detection) -> Reduction:
    """One-class models do poorly on many correlated features, so they have one by default."""
    return settings.reduction or ("pearson" if settings.method in novelty.KINDS else "none")


class Reduced:
    def __init__(self, spec: DetectorSpec, core: type[Detector] | type[OneClass]) -> None:
        self._spec, self._core_class = spec, core
        self._parts: dict[str, Arrays] = {}
        self._core: Detector | OneClass

    @property
    def state(self) -> Arrays:
        return {f"{p}.{key}": v for p, part in self._parts.items() for key, v in part.items()}

    @state.setter
    def state(self, state: Arrays) -> None:
        self._parts = {}
        for name, value in state.items():
            part, key = name.split(".")
            self._parts.setdefault(part, {})[key] = value
        if state:
            self._core = self._new_core()
            self._core.state = self._parts["core"]

    def fit(self, rows: Floats, run: int, span: int) -> None:
        watched = ~np.isnan(rows).all(axis=0)
        rows = fill_gaps(np.where(watched, rows, 0))
        least = covariance.resolution(rows, self._spec.logarithmic) * watched
        conditions = partition(rows, least)
        groups = [rows[conditions == number] for number in range(conditions.max() + 1)]
        centres, variances = _describe(groups, least)
        kept = np.arange(len(rows))
        if len(rows) > _KEPT_ROWS:
            runs = spaced(np.arange(len(rows) // RUN), _KEPT_ROWS // RUN)
            kept, run = (runs[:, None] * RUN + np.arange(RUN)).ravel(), RUN
        self._parts = {
            "own": {
                "rows": rows[kept],
                "least": least,
                "sizes": np.array([run, span, len(groups)]),
                "alarm": np.zeros(1, bool),
            },
            "clouds": clouds.start(centres, variances, least**2, conditions[-1], self._spec.hold),
        }
        self._refit([], [])

    def teach(self, normals: list[Normal], faults: list[Floats]) -> None:
        own = self._parts["own"]
        usual = own["rows"].mean(axis=0)
        groups = [fill_gaps(rows, usual) for _, rows in normals]
        self._refit(groups, [fill_gaps(rows, usual) for rows in faults])
        numbers, described = [number for number, _ in normals], _describe(groups, own["least"])
        clouds.adopt(self._parts["clouds"], self.normal_conditions, numbers, *described)

    def _refit(self, normals: list[Floats], faults: list[Floats]) -> None:
        own, settings = self._parts["own"], self._spec.settings
        groups = [own["rows"], *normals, *faults]
        classes = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        rows = np.concatenate(groups)
        reducer = reduction.fit(rows, classes, own["least"], chosen_reduction(settings), settings)
        self._parts["reduction"] = reducer
        first, *others = (reduction.project(reducer, each) for each in [own["rows"], *normals])
        core = self._core = self._new_core()
        if isinstance(core, OneClass):
            # A fault scatters widely, and must not be the measure of normal running.
            deviation = np.sqrt(first.var(axis=0) + 0.1)
            reducer["stretch"] = 1 / deviation
            core.fit_groups([each / deviation for each in (first, *others)])
        else:
            reducer["stretch"] = np.ones(first.shape[1])
            core.fit(first, *own["sizes"][:2])
            core.teach([(-1 - at, each) for at, each in enumerate(others)], [])
        self._parts["core"] = core.state

    def _new_core(self) -> Detector | OneClass:
        reducer = self._parts["reduction"]
        spec = replace(
            self._spec, logarithmic=np.zeros(len(reducer["mix"]) or len(reducer["columns"]), bool)
        )
        return self._core_class(spec)

    def judge(self, rows: Floats) -> Verdicts:
        reducer, state = self._parts["reduction"], self._parts["clouds"]
        reduced = reduction.project(reducer, rows) * reducer["stretch"]
        known = ~np.isnan(reduced).all(axis=1)
        # Each row takes the verdict of the last that was known.
        before = self._parts["own"]["alarm"]
        found = Verdicts.none(1 + int(known.sum()))
        found.condition[0], found.alarm[0] = clouds.current(state), before[0]
        if known.any():
            found.put(slice(1, None), self._core.judge(reduced[known]))
            rows = np.where(self._parts["own"]["least"] > 0, rows[known], np.nan)
            away = self._weights(rows).mean(axis=2)
            outside = (found.score[1:] > 1) | (away.min(axis=0) > _FAR)
            judged = away.argmin(axis=0), outside, found.alarm[1:]
            spread = self.normals[1][0]
            gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
            sorting = clouds.arrays(state, gain, np.zeros((0, len(gain))))
            clouds.assign(rows, judged, sorting, found.condition[1:])
        before[0] = found.alarm[-1]
        verdicts = found.take(np.cumsum(known))
        verdicts.score[~known] = np.nan
        return verdicts

    def _weights(self, rows: Floats) -> Floats:
        """[normal condition, row, column]: squared deviations."""
        centres, variances = clouds.normals(self._parts["clouds"])
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = (rows - centres[:, None]) ** 2 / variances[:, None]
        return np.where(np.isfinite(squares), squares, 0)

    def explain(self, rows: Floats) -> Explanation:
        weights, state = self._weights(rows), self._parts["clouds"]
        nearest = int(weights[:, -1].sum(axis=1).argmin())
        centre = clouds.normals(state)[0][nearest].copy()
        return Explanation(clouds.number(state, nearest), centre, weights[nearest])

    @property
    def normal_conditions(self) -> int:
        return int(self._parts["own"]["sizes"][2])

    @property
    def normals(self) -> tuple[Floats, Floats]:
        centres, variances = clouds.normals(self._parts["clouds"])
        return centres, np.sqrt(variances)

    def calm(self) -> None:
        self._parts["own"]["alarm"][0] = False
        self._core.calm()


def _describe(groups: list[Floats], least: Floats) -> tuple[Floats, Floats]:
    tamed, shape = [covariance.tame(rows, least) for rows in groups], (len(groups), len(least))
    centres = np.reshape([rows.mean(axis=0) for rows in tamed], shape)
    variances = np.reshape([rows.var(axis=0) + least**2 for rows in tamed], shape)
    return centres, variances * (least > 0)
