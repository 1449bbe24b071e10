"""A detector with the sample that it learns from."""

from dataclasses import replace

import numpy as np

from brinell.core.records import Bools, Floats, State, Verdicts
from brinell.models.detection.remapped import Remapped
from brinell.models.detectors.aad_adp.detector import AadAdp
from brinell.models.detectors.protocol import DetectorSpec, Explanation, Normal
from brinell.models.detectors.registry import make_detector
from brinell.models.numerics.compact import regrow, shrink
from brinell.models.numerics.sampling import WarmupSample
from brinell.models.numerics.side_by_side import Listed

_SAMPLE_VALUES = 96 * 1024


class SelfFittingDetector:
    """Takes rows as normal until `finish` is called with at least `needed` of them.

    Columns that were mostly unknown by then get a detector of their own, so a sensor that was
    broken during warm-up is judged once it is mended.
    """

    def __init__(self, spec: DetectorSpec, needed: int) -> None:
        self._spec, self._needed = spec, needed
        self.detector = make_detector(spec)
        room = min(4096, max(512, _SAMPLE_VALUES // len(spec.logarithmic)))
        self.sample = WarmupSample(room, single=bool(spec.logarithmic.all()))
        self._absent = np.zeros(len(spec.logarithmic), bool)
        self._late: SelfFittingDetector | None = None
        self._lessons: tuple[list[Normal], list[Floats]] | None = None
        self._remapped: State | None = None
        self.ready = False

    @property
    def is_fitted(self) -> bool:
        """Whether no later row can call for a fit."""
        return self.ready and (not self._late or self._late.is_fitted)

    @property
    def arrays(self) -> Listed:
        """Where AAD+ADP alone does the judging, what its `judge_each` takes."""
        alone = self.ready and not self._late
        return self.detector.arrays if alone and isinstance(self.detector, AadAdp) else None

    def lacks_fewer_than(self, rows: int) -> bool:
        """Whether this many rows more may be enough to fit on."""
        if self.ready:
            return bool(self._late and self._late.lacks_fewer_than(rows))
        return self.sample.seen + rows > self._needed

    def teach(self, normals: list[Normal], faults: list[Floats]) -> None:
        """Examples that come during the warm-up are kept until its end."""
        if not self.ready:
            self._lessons = normals, faults
            return
        self._lessons = None
        self.detector.teach(normals, faults)
        if self._late:
            late = [(number, rows[:, self._absent]) for number, rows in normals]
            self._late.teach([each for each in late if not np.isnan(each[1]).all()], [])

    def rows_before_fit(self, rows: Floats) -> int:
        """How many of these rows come before `finish` is next due."""
        if self.ready:
            return self._late.rows_before_fit(rows[:, self._absent]) if self._late else len(rows)
        known = ~np.isnan(rows).all(axis=1)
        return int(np.sum(np.cumsum(known) - known < self._needed - self.sample.seen))

    def judge(self, rows: Floats) -> Verdicts:
        """Rows that are learned from get no score. A row of only NaN changes nothing."""
        if not self.ready:
            self.sample.add_known(rows, np.inf)
            return Verdicts.none(len(rows))
        verdicts = self.detector.judge(rows)
        if self._late:
            late = self._late.judge(np.ascontiguousarray(rows[:, self._absent]))
            verdicts.alarm[:] |= late.alarm
            np.fmax(verdicts.score, late.score, out=verdicts.score)
        return verdicts

    def finish(self) -> None:
        sample = self.sample
        if self._late:
            self._late.finish()
        if self.ready or sample.seen < self._needed:
            return
        rows = sample.rows()
        self._set_absent(np.isnan(rows).mean(axis=0) > 0.5)
        self.detector.fit(np.where(self._absent, np.nan, rows), sample.run, sample.seen)
        self.ready = True
        sample.clear()
        if self._lessons:
            self.teach(*self._lessons)

    @property
    def normals(self) -> tuple[Floats, Floats]:
        centres, deviations = (np.array(each) for each in self.detector.normals)
        if self._late and self._late.ready:
            late = self._late.normals
            centres[:, self._absent], deviations[:, self._absent] = late[0][0], late[1][0]
        return centres, deviations

    def _set_absent(self, absent: Bools) -> None:
        self._absent = absent & ~absent.all()
        if self._absent.any():
            spec = replace(self._spec, logarithmic=self._spec.logarithmic[absent])
            self._late = SelfFittingDetector(spec, self._needed)

    def explain(self, rows: Floats) -> Explanation:
        found = self.detector.explain(rows)
        if self._late and self._late.ready:
            late = self._late.explain(rows[:, self._absent])
            found.normal[self._absent], found.weights[:, self._absent] = late.normal, late.weights
        return found

    def calm(self) -> None:
        if self.ready:
            self.detector.calm()
        if self._late:
            self._late.calm()

    def snapshot(self) -> State:
        return {
            "sample": self.sample.snapshot(),
            "detector": shrink(self.detector.state),
            "lessons": self._lessons,
            "absent": self._absent,
            "late": self._late and self._late.snapshot(),
            "remapped": self._remapped,
        }

    def restore(self, state: State) -> None:
        self.sample.restore(state["sample"])
        if remapped := state.get("remapped"):
            self.detector, self._remapped = Remapped(self._spec, **remapped), remapped
        self.detector.state = regrow(state["detector"])
        self.ready, self._lessons = bool(state["detector"]), state["lessons"]
        self._set_absent(state["absent"])
        if self._late and state["late"]:
            self._late.restore(state["late"])
