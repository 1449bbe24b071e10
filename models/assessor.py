"""One verdict for each window, from every watch, the fixed limits and the LSTM."""

import math
from dataclasses import dataclass

import numpy as np

from brinell.core.outcomes import Assessed
from brinell.core.records import Bools, Floats, Forecast, Ints, Rows, State, Verdicts
from brinell.models.contexts import MAX_CONTEXTS, UNSURE, Contexts
from brinell.models.fixed_limits import FixedLimits
from brinell.models.knowledge import Knowledge
from brinell.models.lessons import Syllabus
from brinell.models.profile import Profile
from brinell.models.vote import Vote
from brinell.models.watcher import Watcher
from brinell.models.zones import Zones

ZONE_PART, AGREEING_PARTS = -3, 2
"""The last two parts only agree with a trouble that another has shown."""


@dataclass(frozen=True)
class Grounds:
    """What each part said of a batch, for an incident to be explained by."""

    alarms: Bools
    """[window, part]: each health watcher, fixed limits, ISO zone, known fault and LSTM."""
    scores: Floats
    """[window, health watcher]"""


class Assessor:
    def __init__(self, profile: Profile, endless: bool = False) -> None:
        """An `endless` warm-up lasts until `finish_warmup` is called."""
        machine = profile.machine
        operating, health = profile.watches
        changes = machine.running or machine.contexts
        delay = math.ceil(machine.run_down / machine.lead_sensor.period) if changes else 0
        self.health = [Watcher(watch, delay) for watch in health]
        shared = bool(health) and operating is health[0]
        self.operating = self.health[0] if shared else Watcher(operating)
        self.contexts = Contexts(machine, profile.layout)
        self.limits = FixedLimits(machine, profile.layout)
        self.zones = Zones(profile.name, machine, profile.layout)
        self.knowledge = Knowledge(profile)
        self._watchers = self.health if shared else [*self.health, self.operating]
        # One LSTM serves all contexts, so to it a new one would look like trouble.
        self._vote = Vote(machine.lstm.alarm and not machine.contexts)
        self._lead_channels = len(machine.lead_sensor.signals)
        self._warmup = math.inf if endless else machine.warmup_windows
        self.counted, self._warming, self.normal_conditions = 0, True, 1
        if profile.pretrained.assessor:
            self.restore(profile.pretrained.assessor)

    def assess(self, rows: Rows, forecast: Forecast | None) -> tuple[Assessed, Grounds]:
        count = len(rows)
        contexts = self.contexts.assign(rows)
        if not rows.is_plain:
            contexts[~rows.running] = UNSURE
        progress = self._progress(rows, contexts)
        warming = int(np.count_nonzero(progress < 1)) if self._warming else 0
        if 0 < warming < count:
            spans = slice(warming), slice(warming, count)
            halves = [self._watch(rows[at], contexts[at], at is spans[0]) for at in spans]
            verdicts = [Verdicts.none(count) for _ in self._watchers]
            for span, half in zip(spans, halves, strict=True):
                for whole, part in zip(verdicts, half, strict=True):
                    whole.put(span, part)
        else:
            verdicts = self._watch(rows, contexts, bool(warming))
        self._forget_contexts()

        health = verdicts[: len(self.health)]
        operating, placed = verdicts[self._watchers.index(self.operating)], contexts != UNSURE
        labels, known = self.knowledge.name(rows, operating, placed, progress == 1)
        # The LSTM learned from the warm-up alone, so a normal that was taught surprises it.
        votes = self._vote.alarm(forecast, count) & placed & (labels < self.knowledge.faults)
        zones, rough = self.zones.follow(rows)
        alarms = np.array(
            [*(v.alarm for v in health), self.limits.alarm(rows), rough, known, votes]
        )
        scores = np.array([each.score for each in health]).reshape(len(health), count)
        worst = np.fmax.reduce(scores, initial=np.nan)
        verdict = Verdicts(operating.condition, np.logical_or.reduce(alarms), worst)
        components: dict[str, Bools] = {}
        for watcher, each in zip(self.health, health, strict=True):
            if name := watcher.watch.component:
                components[name] = each.alarm | components.get(name, False)
        assessed = Assessed(rows, forecast, verdict, progress, contexts, components, labels, zones)
        return assessed, Grounds(alarms.T, scores.T)

    def _watch(self, rows: Rows, contexts: Ints, learning: bool) -> list[Verdicts]:
        """Health is judged within each context, and the operating condition across them."""
        if self._warming and not learning:
            self.finish_warmup()
        verdicts = [watcher.judge(rows, contexts, learning) for watcher in self.health]
        if len(self._watchers) > len(self.health):
            verdicts.append(self.operating.judge(rows, np.where(rows.running, 0, UNSURE), learning))
        return verdicts

    def may_fit(self, rows: Rows) -> bool:
        """Whether assessing these windows could take as long as fitting a detector."""
        if self._warming:
            return self.counted + len(rows) > self._warmup
        return any(watcher.may_fit(rows) for watcher in self._watchers)

    def calm(self) -> None:
        """Withdraw the alarm in progress. If its cause is still abnormal, it is soon back."""
        for watcher in self._watchers:
            watcher.calm()

    def teach(self, syllabus: Syllabus) -> State:
        for watcher in self._watchers:
            watcher.teach(syllabus.normals, syllabus.faults, by_context=watcher in self.health)
        return self.knowledge.teach(syllabus)

    def _progress(self, rows: Rows, contexts: Ints) -> Floats:
        """Only windows that can teach count: in a context, with a lead channel working."""
        if not self._warming:
            return np.ones(len(rows))
        counts = (contexts != UNSURE) & rows.trusted[:, : self._lead_channels].any(axis=1)
        before = self.counted + np.cumsum(counts) - counts
        self.counted += int(counts.sum())
        return np.asarray(np.minimum(before / self._warmup, 1))

    def finish_warmup(self) -> None:
        self._warming = False
        for watcher in self._watchers:
            for learner in watcher.learners.values():
                learner.finish()
        operating = self.operating.learners.get(0)
        if operating and operating.ready:
            self.normal_conditions = operating.detector.normal_conditions

    def _forget_contexts(self) -> None:
        for watcher in self.health:
            if len(watcher.learners) > MAX_CONTEXTS:
                kept = filter(self.contexts.remembers, list(watcher.learners))
                watcher.learners = {context: watcher.learners[context] for context in kept}

    def snapshot(self) -> State:
        return {
            "watchers": [watcher.snapshot() for watcher in self._watchers],
            "contexts": self.contexts.snapshot(),
            "limits": self.limits.snapshot(),
            "zones": self.zones.snapshot(),
            "knowledge": self.knowledge.snapshot(),
            "vote": self._vote.snapshot(),
            "counted": self.counted,
            "warming": self._warming,
            "normal_conditions": self.normal_conditions,
        }

    def restore(self, state: State) -> None:
        for watcher, saved in zip(self._watchers, state["watchers"], strict=True):
            watcher.restore(saved)
        self.contexts.restore(state["contexts"])
        self.limits.restore(state["limits"])
        self.zones.restore(state["zones"])
        self.knowledge.restore(state["knowledge"])
        self._vote.restore(state["vote"])
        self.counted, self._warming = state["counted"], state["warming"]
        self.normal_conditions = state["normal_conditions"]
