"""The default detector: AAD+ADP, free of units and calibrated on the machine's own warm-up.

It keeps the paper's two halves. One decides whether a row is anomalous (`anomaly`), and the
other sorts rows into clouds (`clouds`). Both measure in the spread of the condition at hand.

It takes the warm-up as normal, so it cannot see a fault that was there from the start. A way of
running that the warm-up did not show is anomalous, until it is taught as normal.

After Calabrese et al., Applied Sciences 12(18), 9212, 2022.
"""

import numpy as np

from brinell.core.records import Arrays, Bools, Floats, Ints, Verdicts
from brinell.core.settings.plant import MIN_WARMUP
from brinell.models.detectors.aad_adp import anomaly, baseline, clouds, covariance
from brinell.models.detectors.aad_adp.calibration import SUDDEN
from brinell.models.detectors.aad_adp.episodes import find_trouble
from brinell.models.detectors.aad_adp.partition import partition
from brinell.models.detectors.protocol import DetectorSpec, Explanation, Normal, fill_gaps
from brinell.models.numerics.compiled import compiled
from brinell.models.numerics.side_by_side import Listed, listed, stack_of_one

_BASELINE = "centre", "gain", "weight", "reducers", "limits", "leap", "envelope"
_RUNNING = "shift", "scatter", "level", "tracks"


@compiled
def judge_each(
    machines: Listed, spans: Ints, rows: Floats, out: tuple[Ints, Bools, Floats]
) -> None:
    """Fills the condition, the alarm and the score. A machine's rows share their known features."""
    nearest, outside = np.empty(len(rows), np.int64), np.empty(len(rows), np.bool_)
    for place, start, stop in spans:
        known, holds, fitted, running, sorting = machines[place]
        own, found = (
            rows[start:stop],
            (nearest[start:stop], outside[start:stop], out[1][start:stop]),
        )
        anomaly.judge(own, known, holds, fitted, running, (*found, out[2][start:stop]))
        clouds.assign(own, found, sorting, out[0][start:stop])


class AadAdp:
    def __init__(self, spec: DetectorSpec) -> None:
        self._spec = spec
        self.state = {}

    @property
    def state(self) -> Arrays:
        return self._state

    @state.setter
    def state(self, state: Arrays) -> None:
        self._state = {name: np.ascontiguousarray(each) for name, each in state.items()}
        self._listed: dict[bytes, Listed] = {}

    @property
    def arrays(self) -> Listed:
        """What `judge_each` takes, for rows with no unknown value."""
        watched = self.state["watched"]
        return self._arrays_for(watched) if watched.any() else None

    def fit(self, rows: Floats, run: int, span: int) -> None:
        watched = ~np.isnan(rows).all(axis=0)
        rows = fill_gaps(np.where(watched, rows, 0))
        least = covariance.resolution(rows, self._spec.logarithmic) * watched
        kept = np.flatnonzero(~find_trouble(rows, least, span * self._spec.period))
        rows, breaks = rows[kept], (kept % run == 0) | (np.diff(kept, prepend=-2) > 1)
        conditions = partition(rows, least)
        normal = baseline.fit(rows, conditions, breaks, least, self._spec, span)
        floor, variance = least**2 + normal.pop("wander").max(axis=0), normal.pop("variance")
        self.state = {
            **normal,
            **anomaly.start(normal, self._spec, span),
            **clouds.start(normal["centre"], variance, floor, conditions[-1], self._spec.hold),
            "watched": least > 0,
            "resolution": least,
            "own": np.array([len(variance), normal["changeover"][0]]),
            "own_envelope": normal["envelope"],
        }

    def teach(self, normals: list[Normal], faults: list[Floats]) -> None:
        """Each gets a spread and limits of its own, and those of the warm-up stay as they are."""
        state, own = self.state, self.normal_conditions
        taught = [self._fit_normal(rows) for _, rows in normals]
        state |= baseline.extend(state, own, taught)
        state["envelope"], state["changeover"] = baseline.passages(
            state["own_envelope"], int(state["own"][1]), taught
        )
        anomaly.extend(state, own)
        shape = len(taught), len(state["watched"])
        variances = np.reshape([each["variance"] for each in taught], shape)
        numbers = [number for number, _ in normals]
        if clouds.adopt(state, own, numbers, state["centre"][own:], variances):
            self.calm()
        self.state = state

    def _fit_normal(self, rows: Floats) -> Arrays:
        state, own = self.state, self.normal_conditions
        centres, variances = (each[:own] for each in clouds.normals(state))
        rows = np.where(state["watched"], fill_gaps(rows, centres[0]), 0)
        if len(rows) < MIN_WARMUP:  # A slow sensor's few readings borrow the nearest spread.
            away = ((rows.mean(axis=0) - centres) * state["gain"][:own]) ** 2
            nearest = int(away.sum(axis=1).argmin())
            return baseline.moved(state, nearest, rows, variances[nearest])
        one, breaks = np.zeros(len(rows), np.int32), np.arange(len(rows)) == 0
        return baseline.fit(rows, one, breaks, state["resolution"], self._spec, len(rows))

    def judge(self, rows: Floats) -> Verdicts:
        count = len(rows)
        verdicts = Verdicts(np.empty(count, np.int32), np.empty(count, bool), np.empty(count))
        known = ~np.isnan(rows) & self.state["watched"]
        if count and known.tobytes() == known[0].tobytes() * count:
            self._judge_alike(rows, known[0], verdicts)
            return verdicts
        changes = np.flatnonzero((known[1:] != known[:-1]).any(axis=1)) + 1
        for span in map(slice, [0, *changes], [*changes, count]) if count else ():
            out = Verdicts(verdicts.condition[span], verdicts.alarm[span], verdicts.score[span])
            self._judge_alike(rows[span], known[span.start], out)
        return verdicts

    def _judge_alike(self, rows: Floats, known: Bools, out: Verdicts) -> None:
        state = self.state
        if not (count := np.count_nonzero(known)):
            out.condition[:], out.alarm[:] = clouds.current(state), anomaly.in_alarm(state)
            out.score[:] = np.nan
            return
        spans, found = stack_of_one(len(rows)).spans, (out.condition, out.alarm, out.score)
        judge_each(self._arrays_for(known), spans, np.ascontiguousarray(rows, float), found)
        if count < np.count_nonzero(state["watched"]):
            # So that a feature's running mean is in step with the others' when it comes back.
            for shift, factors in zip(state["shift"], state["factors"], strict=True):
                shift[~known] = covariance.expected(shift, factors, known)[~known]

    def explain(self, rows: Floats) -> Explanation:
        state = self.state
        known = ~np.isnan(rows[-1]) & state["watched"]
        offsets = np.where(known, np.nan_to_num(rows - state["centre"][:, None]), 0)
        standard, reducers = offsets * state["gain"][:, None], self._reducers_for(known)
        weights = standard * (standard - standard @ reducers.swapaxes(1, 2) @ reducers)
        distances = weights[:, -1].sum(axis=1)
        nearest = int(np.argmin(distances / state["limits"][:, SUDDEN]))
        chosen = weights[nearest]
        if distances[nearest] < state["limits"][nearest, SUDDEN]:  # So another test raised it.
            shifts = state["weight"][nearest] * standard[nearest] ** 2
            leaps = (offsets[nearest] / state["leap"][nearest]) ** 2
            chosen = np.maximum.reduce([chosen, shifts, leaps * (leaps > 1) * (1 + shifts.max())])
        return Explanation(clouds.number(state, nearest), state["centre"][nearest].copy(), chosen)

    @property
    def normal_conditions(self) -> int:
        return int(self.state["own"][0])

    @property
    def normals(self) -> tuple[Floats, Floats]:
        centres, variances = clouds.normals(self.state)
        return centres, np.sqrt(variances) * self.state["watched"]

    def calm(self) -> None:
        anomaly.calm(self.state)

    def _reducers_for(self, known: Bools) -> Floats:
        return np.stack([covariance.reducer(factors, known) for factors in self.state["factors"]])

    def _arrays_for(self, known: Bools) -> Listed:
        if (key := known.tobytes()) not in self._listed:
            if len(self._listed) >= 4:
                self._listed.clear()
            state = self.state | {"reducers": self._reducers_for(known)}
            holds = self._spec.hold, int(state["changeover"][0])
            fitted, running = (tuple(state[n] for n in names) for names in (_BASELINE, _RUNNING))
            sorting = clouds.arrays(state, state["gain"][0], state["reducers"][0])
            self._listed[key] = listed((known.copy(), holds, fitted, running, sorting))
        return self._listed[key]
