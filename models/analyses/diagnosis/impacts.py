"""Naming the parts that are struck, from the combs in a survey's envelopes.

The clearest comb of any band is named and then taken out of them all, and so on. What turns with
a shaft is never put down to a bearing, and a comb that fits no part is `unknown`.
"""

from dataclasses import replace

import numpy as np

from brinell.core.records import Bools, Floats
from brinell.core.settings.drivetrain import Drivetrain
from brinell.models.analyses.diagnosis import fault_lines, peaks
from brinell.models.analyses.diagnosis.combs import CLEAR, DEEP, Comb, Envelope
from brinell.models.analyses.diagnosis.findings import (
    HIGH,
    LOW,
    MEDIUM,
    PARTS,
    UNKNOWN,
    Finding,
    Suspect,
    rate_in_words,
)
from brinell.models.analyses.diagnosis.survey import Survey
from brinell.models.analyses.diagnosis.suspects import Heard, Suspects

_MOST_COMBS = 5
_VERY_CLEAR = 3 * CLEAR
_MOST = 0.55
"""Of the energy in an envelope's lines."""
_SWELL = 1.4
_SMEARED = (2.0, 1.5)
"""Times the floor, for a hump at a defect's rate and another at twice that."""


def find(survey: Survey, train: Drivetrain) -> list[Finding]:
    """The clearest first."""
    return _Search(survey, train).run()


class _Search:
    def __init__(self, survey: Survey, train: Drivetrain) -> None:
        self._survey, self._train = survey, train
        self._lines = np.arange(survey.envelopes.shape[2], dtype=float)
        self._doubt, self._suspects = survey.doubt, Suspects(survey, train)
        self._envelopes = {
            (channel, band): Envelope(values)
            for channel, own in enumerate(survey.envelopes)
            for band, values in enumerate(own)
            if np.count_nonzero(values) > 8 * peaks.LOBE
        }
        self._prominences: dict[Suspect, float] = {}
        self._unexplained = np.zeros(survey.envelopes.shape[::2])
        """[channel, line]: the energy of peaks against their floor, added over the bands."""
        for (channel, _), envelope in self._envelopes.items():
            places = envelope.peaks()[0]
            energy = envelope.prominence_at(places) ** 2
            np.add.at(self._unexplained[channel], np.rint(places).astype(int), energy)

    def run(self) -> list[Finding]:
        combs, found = self._take_out_combs(), list[Finding]()
        # Twice, since a faint comb may stand out only once a later one has been explained.
        for heard, suspect, family in combs * 2:
            share = self._share(heard, suspect, family)
            if self._is_fault(heard, suspect, share, found):
                found.append(self._finding(heard, suspect, share))
                self._unexplained[:, family], self._prominences[suspect] = 0, heard.comb.prominence
        if not any(each.fault in PARTS for each in found):
            found += filter(None, [self._gentle_cage() or self._smeared()])
        return self._without_echoes(found)

    def _take_out_combs(self) -> list[tuple[Heard, Suspect, Bools]]:
        combs: list[tuple[Heard, Suspect, Bools]] = []
        while len(combs) < _MOST_COMBS and (heard := self._clearest()):
            heard, suspect = self._modulated_race(heard) or (heard, self._suspects.name(heard))
            combs.append((heard, suspect, family := self._family(heard, suspect)))
            spare = heard.comb.is_dense and suspect.fault not in PARTS
            for envelope in self._envelopes.values():
                envelope.take_out(family, heard.comb.spacing if spare else None)
        return combs

    def _clearest(self) -> Heard | None:
        shaft = self._survey.shaft
        heard = [
            Heard(comb, *place, comb.spacing / shaft)
            for place, envelope in self._envelopes.items()
            if (comb := envelope.strongest_comb(shaft)) and comb.is_clear
        ]
        if not heard:
            return None
        best = max(heard, key=lambda each: each.comb.prominence)
        # A narrow band may show only some lines of a comb that a wider one shows whole.
        slower = [
            each
            for each in heard
            if each.comb.prominence > best.comb.prominence / 2
            and peaks.distance_to_multiple(np.array(best.comb.spacing), each.comb.spacing) < 0.3
            and each.order < best.order / 2.5
        ]
        return max(slower, key=lambda each: each.comb.prominence, default=best)

    def _modulated_race(self, heard: Heard) -> tuple[Heard, Suspect] | None:
        """An inner race whose rate is nearly whole fills its shaft's comb with sidebands. But that
        comb swells at each multiple of the race's rate, and a knock's only falls away."""
        comb, values = heard.comb, self._envelopes[heard.channel, heard.band].values
        for defect in (each for each in self._train.defects if each.part == "inner"):
            times = round(defect.order / defect.shaft)
            off = abs(heard.order * times / defect.order - 1)
            if times < 4 or off > fault_lines.ROLLING_SLIP + self._doubt:
                continue
            multiples = times * np.arange(1, 3)
            first, second = heights = peaks.height_at(values, comb.spacing * multiples)
            between = peaks.height_at(values, comb.spacing * (multiples + times // 2))
            if first > _SWELL * between[0] and second > _SWELL * np.sqrt(between.prod()):
                own = replace(comb, spacing=comb.spacing * times, harmonics=heights)
                suspect = Suspect(defect.part, defect.bearing, defect.order)
                return replace(heard, comb=own, order=heard.order * times), suspect
        return None

    def _family(self, heard: Heard, suspect: Suspect) -> Bools:
        """The comb's lines, and the sidebands that its part's way through the load zone gives."""
        spacing, steps = heard.comb.spacing, [0.0]
        if defect := self._suspects.defect(suspect):
            rate = (defect.cage if defect.part == "ball" else defect.shaft) * self._survey.shaft
            # An outer race stands still, and is swayed only if a strong unbalance turns the load.
            sway = 3 * (heard.comb.depth >= DEEP)
            count = {"outer": sway, "ball": 4, "cage": 0}.get(defect.part, 3)
            steps = [n * rate for n in range(-count, count + 1)]
        # Slip widens a bearing's lines, the more the higher they are.
        width = peaks.LOBE + 0.002 * self._lines * (spacing > self._survey.shaft * 1.5)
        offs = [peaks.distance_to_multiple(self._lines - step, spacing) for step in steps]
        return np.asarray(np.min(offs, axis=0) < width)

    def _share(self, heard: Heard, suspect: Suspect, family: Bools) -> float:
        """Of the energy in a channel's lines. Those of the load zone itself count for neither."""
        energy = self._unexplained[heard.channel]
        counted = peaks.distance_to_multiple(self._lines, self._survey.shaft) > 1
        if suspect.fault == "ball" and (defect := self._suspects.defect(suspect)):
            cage = defect.cage * heard.comb.spacing / defect.order
            counted &= (peaks.distance_to_multiple(self._lines, cage) > 2) | (
                self._lines > 6 * cage
            )
        counted |= family
        return float(energy[family].sum() / (energy[counted].sum() or 1))

    def _is_fault(self, heard: Heard, suspect: Suspect, share: float, found: list[Finding]) -> bool:
        comb = heard.comb
        if any(each.suspect == suspect for each in found):
            return False
        deep = comb.is_deep
        if (times := self._suspects.times_a_turn(heard)) > 1 and suspect.fault == UNKNOWN:
            # Vanes, teeth and magnetic poles beat when sound, but only an impact's comb is level.
            return (
                deep
                and comb.harmonics[-1] > comb.harmonics[0] / 2
                and not self._suspects.is_built(heard)
            )
        for earlier in found:
            if self._is_by_product(heard, suspect, earlier):
                return deep and comb.prominence > self._prominences[earlier.suspect] / 2
        if deep:
            return True
        if suspect.fault in PARTS:
            return share >= _MOST or comb.prominence >= _VERY_CLEAR
        clear = share >= _MOST or (comb.prominence >= _VERY_CLEAR and not times)
        return (
            clear
            and comb.depth * max(share, _MOST) >= DEEP / 3
            and not self._suspects.is_built(heard)
        )

    def _is_by_product(self, heard: Heard, suspect: Suspect, earlier: Finding) -> bool:
        """A damaged bearing faintly sounds its other parts, and their sums and differences."""
        if not (defect := self._suspects.defect(earlier.suspect)):
            return False
        if suspect.fault != UNKNOWN:
            return suspect.part == defect.bearing
        off = peaks.distance_to_multiple(np.array(heard.order), defect.cage / 2)
        return bool(heard.order > 0.9 * defect.shaft or off < 0.02 * heard.order)

    def _finding(self, heard: Heard, suspect: Suspect, share: float) -> Finding:
        comb, rpm = heard.comb, self._survey.rpm
        others = [(s, slack) for s, slack in self._suspects.every() if s != suspect and s.part]
        rival, slack = min(
            others, key=lambda each: abs(np.log(each[0].order / heard.order)), default=(None, 0)
        )
        low, high = self._survey.bands[heard.channel, heard.band]
        evidence = (
            f"The envelope of {low:,.0f} to {high:,.0f} Hz repeats at "
            f"{rate_in_words(heard.order, rpm)}, and its lines are {comb.prominence:.0f} times "
            "the floor"
        )
        if suspect.fault != UNKNOWN:
            evidence += f". This part's rate is {rate_in_words(suspect.order, rpm)}"
        elif times := self._suspects.times_a_turn(heard):
            evidence += (
                f". That is {'once' if times == 1 else f'{times} times'} in a turn of a shaft"
            )
        elif teeth := self._suspects.hidden_mesh(heard.order):
            evidence += ". It would fit a wheel of {1} teeth that is driven by {0}".format(*teeth)
        confidence = HIGH if comb.prominence >= _VERY_CLEAR and share >= _MOST else MEDIUM
        if suspect.fault != UNKNOWN and self._survey.speed_from == "stated":
            confidence = MEDIUM if confidence == HIGH else LOW
        if rival and abs(heard.order / rival.order - 1) <= slack + self._doubt:
            confidence = LOW
        if suspect.fault in PARTS and self._suspects.times_a_turn(heard):
            confidence = LOW
        orders = tuple(heard.order * n for n in range(1, len(comb.harmonics) + 1))
        return Finding(suspect, heard.channel, confidence, evidence, orders, rival, heard.band)

    def _gentle_cage(self) -> Finding | None:
        """A worn cage may sway the ringing without striking, and so give only a few lines."""
        slack = fault_lines.ROLLING_SLIP + self._doubt
        for defect in (each for each in self._train.defects if each.part == "cage"):
            for (channel, band), envelope in self._envelopes.items():
                places = envelope.peaks()[0][:1]
                if not any(abs(places / self._survey.shaft / defect.order - 1) < slack):
                    continue
                lines = places[0] * np.arange(1, 4)
                heights = peaks.height_at(envelope.values, lines)
                clarity = float(envelope.prominence_at(lines).min())
                comb = Comb(places[0], heights, heights[1], clarity, heights[1] / envelope.level)
                heard = Heard(comb, channel, band, places[0] / self._survey.shaft)
                suspect = self._suspects.name(heard)
                if clarity >= CLEAR and comb.depth >= DEEP and suspect.fault == "cage":
                    return self._finding(heard, suspect, 0)
        return None

    def _smeared(self) -> Finding | None:
        """A ball turns its flaw in and out of the track, which smears its lines into humps."""
        defects, shaft = self._train.defects, self._survey.shaft
        if self._survey.speed_from == "stated" or shaft < 32:
            return None
        humps = [
            (_humps(envelope.values, defect.order * shaft, defect.shaft * shaft), defect, place)
            for defect in defects
            if defect.part == "ball"
            for place, envelope in self._envelopes.items()
        ]
        if not (humps := [each for each in humps if (each[0] >= _SMEARED).all()]):
            return None
        heights, defect, (channel, band) = max(humps, key=lambda each: each[0].prod())
        evidence = (
            f"The envelope has broad humps at {rate_in_words(defect.order, self._survey.rpm)} and "
            f"at twice that, {heights[0]:.1f} and {heights[1]:.1f} times the floor"
        )
        others = [each for each in defects if each != defect]
        near = min(others, key=lambda each: abs(each.order - defect.order))
        suspect, rival = (Suspect(d.part, d.bearing, d.order) for d in (defect, near))
        orders = defect.order, 2 * defect.order
        return Finding(suspect, channel, LOW, evidence, orders, rival, band)

    def _without_echoes(self, found: list[Finding]) -> list[Finding]:
        """A bearing's ringing rises and falls with its shaft, which looks like another comb."""
        bearings = [each for each in found if each.fault in PARTS]
        return [each for each in found if not any(self._echoes(each, b) for b in bearings)]

    def _echoes(self, other: Finding, bearing: Finding) -> bool:
        defect, survey = self._suspects.defect(bearing.suspect), self._survey
        assert defect
        rates = np.array([defect.shaft, defect.cage])
        if other is bearing or not any(abs(other.orders[0] / rates - 1) < 0.02 + self._doubt):
            return False
        # An impact's comb keeps its height, and that of a load zone falls away.
        envelope = survey.envelopes[other.channel, other.band or 0]
        heights = peaks.height_at(envelope, np.array(other.orders) * survey.shaft)
        return bool(np.median(heights[-4:]) < heights[:2].max() / 2)


def _humps(values: Floats, place: float, shaft: float) -> Floats:
    """The median near a rate and twice it, in times the median within a turn's rate of each."""
    if 2 * place + shaft >= len(values) or place < 2 * shaft:
        return np.zeros(2)

    def median(at: float, reach: float) -> float:
        return float(np.median(values[int(at - reach) : int(at + reach) + 1]))

    near = max(4, fault_lines.ROLLING_SLIP * place)
    return np.array([median(at, near) / median(at, shaft) for at in (place, 2 * place)])
