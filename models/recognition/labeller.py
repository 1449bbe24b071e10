"""The names that a machine has been taught, put to each of its windows."""

import numpy as np

from brinell.core.errors import InputError
from brinell.core.records import Bools, Ints, Rows, State, Verdicts
from brinell.models.groups import FeatureGroup
from brinell.models.numerics.debounce import debounce
from brinell.models.profile import Profile
from brinell.models.recognition import recogniser
from brinell.models.recognition.examples import MAX_NAMES, NamedExample, TrainingSet

_LEAST_RECALL = 0.5
_MOST_MISTAKEN = 0.05
"""Of healthy windows. A fault that more are taken for is not known by its features."""


class Labeller:
    """A fault is known by its features or its condition's number, and a normal by its number."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.labels: tuple[str, ...] = ()
        self.faults = 0
        """The labels begin with this many faults."""
        self._numbers: dict[int, int] = {}
        self._merges: dict[int, int] = {}
        self._models: list[tuple[int, recogniser.Recogniser]] = []
        self._vote, self._last = np.zeros(2, np.int64), -1

    def teach(self, training_set: TrainingSet) -> State:
        """Returns, for each fault, the features that it is known by."""
        examples = [*training_set.faults, *training_set.normals]
        self.labels = tuple(dict.fromkeys(example.name for example in examples))
        if len(self.labels) > MAX_NAMES:
            raise InputError(f"a machine can be taught {MAX_NAMES} names at most")
        self.faults = len({example.name for example in training_set.faults})
        self._merges = training_set.merges
        self._numbers = {
            self._merges.get(number, number): self.labels.index(example.name)
            for example in examples
            for number in example.numbers
        }
        self._models, self._vote, self._last = [], np.zeros(2, np.int64), -1
        known_by: State = {name: [] for name in self.labels[: self.faults]}
        # Each fault goes to the first group that shows it. The lead sensor's come first.
        groups = sorted(enumerate(self._profile.groups[1]), key=lambda each: each[1].sensor)
        for at, group in groups:
            wanted = [self.labels.index(name) for name, by in known_by.items() if not by]
            if found := wanted and self._fit(group, training_set, wanted):
                model, labels = found
                self._models.append((at, model))
                columns = group.select.columns[model["reduction"]["columns"][:8]]
                names = [self._profile.layout.columns[index].name for index in columns]
                known_by |= {self.labels[label]: names for label in labels}
        return known_by

    def _fit(
        self, group: FeatureGroup, training_set: TrainingSet, wanted: list[int]
    ) -> tuple[recogniser.Recogniser, list[int]] | None:
        def groups(label: int, example: NamedExample) -> list[recogniser.Group]:
            return recogniser.split(label, group.select(example.rows), example.conditions)

        ordinary = [*training_set.normals, *filter(None, [training_set.healthy])]
        normal = [group for example in ordinary for group in groups(-1, example)]
        faulty = [
            g for each in training_set.faults for g in groups(self.labels.index(each.name), each)
        ]
        if not faulty:
            return None
        model = recogniser.fit(normal + faulty, group.select.logarithmic, group.spec.settings)
        truth = np.concatenate([np.full(len(rows), label) for label, rows in normal + faulty])
        named = recogniser.recognise(model, np.concatenate([rows for _, rows in normal + faulty]))
        clear = [
            label
            for label in wanted
            if np.sum((named == label) & (truth == label)) > _LEAST_RECALL * np.sum(truth == label)
            and np.sum((named == label) & (truth < 0)) <= _MOST_MISTAKEN * np.sum(truth < 0)
        ]
        labels = model["classes"]["labels"]
        labels[~np.isin(labels, clear)] = -1
        return (model, clear) if clear else None

    @property
    def knows_names(self) -> bool:
        return bool(self.labels or self._merges)

    def name(
        self, rows: Rows, verdicts: Verdicts, running: Bools, warmed: Bools, of_warmup: int
    ) -> tuple[Ints, Bools]:
        """Each window's label, and whether a known fault has lasted long enough for an alarm.

        `of_warmup` is the number of conditions that the warm-up showed.
        Merged conditions take one number, in `verdicts` itself.
        """
        labels, alarm = np.full(len(rows), -1, np.int32), np.zeros(len(rows), bool)
        found = verdicts.condition.copy()
        for gone, kept in self._merges.items():
            verdicts.condition[found == gone] = kept
        for number, label in self._numbers.items():
            labels[verdicts.condition == number] = label
        seen = np.full(len(rows), -1, np.int32)
        for at, model in self._models[::-1]:
            named = recogniser.recognise(model, self._profile.groups[1][at].select(rows))
            seen = np.where(running & (named >= 0), named, seen)
        # By its number too: a condition of the warm-up looks normal to every detector.
        by_number = running & warmed & (labels >= 0) & (labels < self.faults)
        # Any other must look abnormal: without the channel that showed it, all running fits it.
        by_number &= (found < of_warmup) | verdicts.alarm
        debounce((seen >= 0) | by_number, self._vote, alarm)
        twice = (seen >= 0) & (seen == np.append(self._last, seen[:-1]))
        self._last = int(seen[-1])
        return np.where(twice, seen, np.where(running & warmed, labels, -1)), alarm & running

    def keep_faults(self, other: "Labeller") -> None:
        self.labels, self.faults = other.labels[: other.faults], other.faults
        self._models = other._models

    def snapshot(self) -> State:
        return {
            "labels": list(self.labels),
            "faults": self.faults,
            "numbers": list(self._numbers.items()),
            "merges": list(self._merges.items()),
            "models": self._models,
            "vote": self._vote.copy(),
            "last": self._last,
        }

    def restore(self, state: State) -> None:
        self.labels, self.faults = tuple(state["labels"]), state["faults"]
        self._numbers, self._merges = dict(state["numbers"]), dict(state["merges"])
        self._models, self._vote, self._last = state["models"], state["vote"].copy(), state["last"]
