"""Which part of a drivetrain repeats at a comb's rate."""

from dataclasses import dataclass

import numpy as np

from brinell.core.settings.drivetrain import Defect, Drivetrain
from brinell.models.analyses.diagnosis import fault_lines, peaks
from brinell.models.analyses.diagnosis.combs import Comb
from brinell.models.analyses.diagnosis.findings import PARTS, UNKNOWN, Suspect
from brinell.models.analyses.diagnosis.survey import Survey

_BELT_CREEP = 0.02
_FEWEST_TEETH, _MOST_TEETH = 9, 400


@dataclass(frozen=True)
class Heard:
    comb: Comb
    channel: int
    band: int
    order: float


class Suspects:
    def __init__(self, survey: Survey, train: Drivetrain) -> None:
        self._survey, self._train, self._doubt = survey, train, survey.doubt

    def every(self) -> list[tuple[Suspect, float]]:
        """Every part that can be struck, with the share by which its rate may be off."""
        train, rolling = self._train, fault_lines.ROLLING_SLIP
        found = [(Suspect(d.part, d.bearing, d.order), rolling) for d in train.defects]
        found += [(Suspect("belt", name, o), _BELT_CREEP) for name, o in train.belts.items()]
        for name, order in train.shafts.items():
            fault = "tooth" if train.has_gear(name) else UNKNOWN
            found.append((Suspect(fault, name if fault == "tooth" else "", order), self._creep))
        return found

    @property
    def _creep(self) -> float:
        return 0.002 + _BELT_CREEP * self._train.has_belt

    def name(self, heard: Heard) -> Suspect:
        fits = [
            (abs(heard.order / (suspect.order * share) - 1), slack, suspect)
            for suspect, slack in self.every()
            # A flaw on a ball strikes one race harder than the other, and a belt meets two pulleys.
            for share in {"ball": (1, 0.5), "belt": (1, 2)}.get(suspect.fault, (1,))
        ]
        blur = self._doubt + 0.1 / heard.comb.spacing
        fitting = [(s.fault in PARTS, off, s) for off, slack, s in fits if off <= slack + blur]
        unknown = Suspect(UNKNOWN, "", heard.order)
        of_bearing, _, suspect = min(fitting, key=lambda each: each[:2], default=(0, 0, unknown))
        if of_bearing and (self.times_a_turn(heard) or self.hidden_mesh(heard.order)):
            return unknown
        return suspect

    def times_a_turn(self, heard: Heard) -> int:
        """How many times the comb repeats in each turn of some shaft, if that is whole, or 0."""
        if self._survey.speed_from in ("stated", "channel"):
            return 0
        for order in self._train.shafts.values():
            times = round(heard.order / order)
            off = abs(heard.order - times * order) * self._survey.shaft
            blur = 0.1 + min(self._doubt, 0.003) * heard.comb.spacing
            # Among a slow shaft's many multiples, one would lie near any rate by chance.
            if times and (times <= 4 or order >= 1) and off < blur:
                return times
        return 0

    def hidden_mesh(self, order: float) -> tuple[int, int] | None:
        """The teeth of two gears, if a strong tone is a multiple of this order and the shaft's."""
        survey = self._survey
        if order >= 1 or survey.speed_from not in ("signal", "tacho"):
            return None
        for spectrum in survey.spectrum:
            tones = peaks.find(spectrum, peaks.floor_of(spectrum), 30)[0] / survey.shaft
            for mesh in self._train.meshes.values():
                tones = tones[peaks.distance_to_multiple(tones, mesh.order) > 3.5]
            for tone in tones[(tones > _FEWEST_TEETH) & (tones < _MOST_TEETH * order)][:2]:
                teeth = np.array([tone, tone / order])
                if (np.abs(teeth - teeth.round()) < (0.01 + tone * self._doubt, 0.03)).all():
                    return round(teeth[0]), round(teeth[1])
        return None

    def defect(self, suspect: Suspect) -> Defect | None:
        own = (
            d for d in self._train.defects if (d.part, d.bearing) == (suspect.fault, suspect.part)
        )
        return next(own, None)

    def is_built(self, heard: Heard) -> bool:
        """Whether it is the rate of a mesh or of vanes, or twice that."""
        rates = [*self._train.vanes.values(), *(m.order for m in self._train.meshes.values())]
        off = np.abs(heard.order / np.outer(rates, [1, 2]) - 1)
        return bool((off < self._doubt + self._creep).any())
