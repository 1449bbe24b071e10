"""Naming faults from the tones of the plain spectrum: those of shafts, vanes, belts and meshes.

Every machine has these tones. One is a fault when it has doubled since normal running, or, with
none to compare, when its velocity alone reaches the limit.
"""

from dataclasses import dataclass

import numpy as np

from brinell.core.records import Floats, Ints
from brinell.core.settings.drivetrain import Drivetrain
from brinell.models.analyses.diagnosis import fault_lines, peaks
from brinell.models.analyses.diagnosis.fault_lines import key
from brinell.models.analyses.diagnosis.findings import (
    HIGH,
    LOW,
    MEDIUM,
    UNKNOWN,
    Finding,
    Suspect,
    rate_in_words,
)
from brinell.models.analyses.diagnosis.survey import Survey
from brinell.models.features.velocity import HIGHEST

GROWN = 2.0
_STRONG = 10.0
"""Times the floor."""
_CELL, _CELLS, _LOWEST_ORDER = 0.02, 400, 0.1
"""An outline's cells are this share wide."""


@dataclass(frozen=True)
class Scale:
    """What says whether a tone is high."""

    factors: Floats
    """For each channel, as in `Velocity`."""
    limit: float
    """In mm/s."""
    growth: fault_lines.Heights
    outline: Floats | None
    """Of normal running."""


def outline(survey: Survey) -> Floats:
    """[channel, cell]: the highest line in each, which is all that is kept of a normal spectrum."""
    cells = _cell_of(np.arange(1, survey.spectrum.shape[1]) / survey.shaft)
    found = np.zeros((len(survey.spectrum), _CELLS), np.float32)
    for row, spectrum in zip(found, survey.spectrum, strict=True):
        np.maximum.at(row, cells, spectrum[1:])
    return found


def _cell_of(orders: Floats) -> Ints:
    return np.asarray((np.log(orders / _LOWEST_ORDER) / _CELL).clip(0, _CELLS - 1), int)


def find(survey: Survey, train: Drivetrain, scale: Scale, struck: bool) -> list[Finding]:
    """Each fault once, from the channel where it is highest. Impacts put lines everywhere, so
    beside a part that is `struck`, rows of small ones are not a second fault."""
    found: dict[Suspect, tuple[float, Finding]] = {}
    for channel in range(len(survey.spectrum)):
        tones = _Tones(survey, train, scale, channel)
        each = [tones.of_shaft(name, struck) for name in train.shafts]
        each += [tones.of_row("vane", "vane_pass", name) for name in train.vanes]
        each += [tones.of_row("belt", "belt", name) for name in train.belts]
        if not struck:
            each += map(tones.of_mesh, train.meshes)
            loose = any(one and one[1].fault == "looseness" for one in each)
            each += [] if loose else [tones.unexplained()]
        for excess, finding in filter(None, each):
            suspect = finding.suspect if finding.fault != UNKNOWN else Suspect(UNKNOWN, "", 0)
            if excess > found.get(suspect, (0,))[0]:
                found[suspect] = excess, finding
    return [finding for _, finding in sorted(found.values(), key=lambda each: -each[0])]


def _known_orders(train: Drivetrain) -> Floats:
    """A shaft's high harmonics are not among them: one that stands alone has some other cause."""
    rates = [*train.shafts.values(), *train.vanes.values(), *train.belts.values()]
    known = [np.outer(rates, [1, 2, 3]).ravel()]
    for mesh in train.meshes.values():
        steps = np.outer([train.shafts[shaft] for shaft in mesh.teeth], np.arange(-6, 7))
        known += [n * mesh.order + steps.ravel() for n in range(1, 7)]
    return np.concatenate(known)


class _Tones:
    """One channel's. Each search gives a finding and how many times its limit it reaches."""

    def __init__(self, survey: Survey, train: Drivetrain, scale: Scale, channel: int) -> None:
        self._survey, self._train, self._scale, self._channel = survey, train, scale, channel
        self._spectrum, self._factor = survey.spectrum[channel], scale.factors[channel]
        self._floor, self._orders = peaks.floor_of(self._spectrum), fault_lines.orders_of(train)
        self._doubt = survey.doubt + 0.02 * train.has_belt

    def _heights(self, orders: Floats) -> Floats:
        """0 where no line stands out."""
        places = orders * self._survey.shaft
        heights = fault_lines.heights_at(self._spectrum[None], places, self._doubt)[0]
        floor = peaks.height_at(self._floor, places)
        return np.where((heights > peaks.SIGNIFICANT * floor) & (places > peaks.LOBE), heights, 0)

    def _velocities(self, orders: Floats) -> Floats:
        """RMS, in mm/s if the unit is known. An unknown one is taken for an acceleration."""
        turning = 2 * np.pi * orders * self._survey.rpm / 60 if self._factor <= 0 else 1
        return np.asarray(self._heights(orders) / turning * abs(self._factor or 1) / np.sqrt(2))

    def _excess(self, line: str, orders: Floats) -> tuple[float, str]:
        """Over 1 if the line is high, and in what way."""
        if line in self._scale.growth:
            grown = float(np.nan_to_num(self._scale.growth[line][self._channel]))
            return grown / GROWN, f"{grown:.1f} times its normal height"
        in_band = orders[orders * self._survey.rpm / 60 <= HIGHEST]
        velocity = float(np.linalg.norm(self._velocities(in_band))) * bool(self._factor)
        limit = self._scale.limit
        return velocity / limit, f"{velocity:.3g} mm/s, where zone C begins at {limit:g}"

    def _finding(
        self, suspect: Suspect, line: str, orders: Floats, rival: Suspect | None, more: str = ""
    ) -> tuple[float, Finding] | None:
        excess, words = self._excess(line, orders)
        if excess <= 1 or not len(shown := orders[self._heights(orders) > 0]):
            return None
        name, rate = fault_lines.KINDS[line.split()[0]], rate_in_words(shown[0], self._survey.rpm)
        evidence = f"The {name} {'from' if len(shown) > 1 else 'at'} {rate} is {words}{more}"
        compared = line in self._scale.growth
        confidence = HIGH if compared and excess > 2 else MEDIUM
        confidence = LOW if self._survey.speed_from == "stated" else confidence
        growth = excess * GROWN if compared else None
        found = tuple(shown.tolist())
        return excess, Finding(
            suspect, self._channel, confidence, evidence, found, rival, None, growth
        )

    def _own(self, orders: Floats, shaft: str) -> Floats:
        """Without those that are another part's."""
        train = self._train
        others = [*train.vanes.values(), *(mesh.order for mesh in train.meshes.values())]
        off = [peaks.distance_to_multiple(orders, each) for each in others]
        off += [np.abs(orders - o) for name, o in train.shafts.items() if name != shaft]
        clear = peaks.LOBE / self._survey.shaft + self._doubt * orders
        return np.compress(np.min([*off, np.full(len(orders), np.inf)], axis=0) > clear, orders)

    def of_shaft(self, name: str, struck: bool) -> tuple[float, Finding] | None:
        order = self._train.shafts[name]
        first, second = (self._orders[key(kind, name)] for kind in ("1x", "2x"))
        higher = self._own(np.append(np.arange(3, 11), [0.5, 1.5, 2.5]) * order, name)
        (one, two), rest = self._velocities(np.append(first, second)), self._velocities(higher)
        unbalance, misalignment, looseness = (
            Suspect(fault, name, order * n)
            for fault, n in (("unbalance", 1), ("misalignment", 2), ("looseness", 3))
        )
        many = np.count_nonzero(rest > max(one, two, *rest) / 8)
        if many >= 4 and not (struck and self._scale.growth):
            compared = key("harmonics", name) in self._scale.growth
            row = higher if compared else np.concatenate([first, second, higher])
            more = f", with {many} strong lines besides 1x and 2x"
            if found := self._finding(looseness, key("harmonics", name), row, misalignment, more):
                return found
        if two > one / 2 and len(self._own(second, name)):
            more = f", and {two / one:.0%} of the 1x line as a velocity" if one else ""
            if found := self._finding(misalignment, key("2x", name), second, looseness, more):
                return found
        if one > 2 * max([two, *rest]) or self._excess(key("2x", name), second)[0] <= 1:
            return self._finding(unbalance, key("1x", name), first, misalignment)
        return None

    def of_row(self, kind: str, fault: str, name: str) -> tuple[float, Finding] | None:
        orders, shaft = self._orders[key(kind, name)], self._train.shafts[name]
        suspect, rival = Suspect(fault, name, orders[0]), Suspect("looseness", name, 3 * shaft)
        if kind == "belt":  # Its harmonics may fall on the shafts' own tones.
            shafts = [peaks.distance_to_multiple(orders, o) for o in self._train.shafts.values()]
            orders = orders[np.min(shafts, axis=0) > self._doubt * orders + 2 / self._survey.shaft]
        return self._finding(suspect, key(kind, name), orders, rival)

    def of_mesh(self, name: str) -> tuple[float, Finding] | None:
        """Worn flanks raise the mesh's harmonics and its sidebands. Load raises the mesh itself."""
        mesh, sidebands = (self._orders[key(kind, name)] for kind in ("mesh", "sidebands"))
        suspect = Suspect("mesh", name, mesh[0])
        rival = Suspect("misalignment", name, 2 * self._train.shafts[name])
        (first, *higher), beside = self._heights(mesh), self._heights(sidebands).sum()
        if not first:
            return None
        more = f". Its sidebands add up to {beside / first:.0%} of the mesh line"
        found = self._finding(suspect, key("sidebands", name), sidebands, rival, more)
        if max(higher) > first / 2 or beside > first / 2:
            found = found or self._finding(suspect, key("mesh", name), mesh, rival, more)
        if found or self._scale.growth or beside < first or max(higher) < first:
            return found
        rate = rate_in_words(mesh[0], self._survey.rpm)
        evidence = f"The gear mesh line at {rate} is lower than a harmonic of it{more}"
        return 1.0, Finding(suspect, self._channel, LOW, evidence, tuple(mesh.tolist()), rival)

    def unexplained(self) -> tuple[float, Finding] | None:
        """High tones that are no harmonic of any known part."""
        survey, train = self._survey, self._train
        places, heights = peaks.find(self._spectrum, self._floor, _STRONG)
        orders = places / survey.shaft
        strange = np.abs(orders[:, None] - _known_orders(train)).min(axis=1)
        strange = strange > 1.5 / survey.shaft + self._doubt * orders
        orders, heights = orders[strange], heights[strange]
        if (normal := self._scale.outline) is not None:
            near = _cell_of(orders)[:, None] + np.arange(-1, 2)
            before = normal[self._channel].take(near, mode="clip").max(axis=1)
            excess: Floats = heights / np.where(before > 0, before, np.inf) / (2 * GROWN)
        else:
            in_band = orders * survey.rpm / 60 <= HIGHEST
            excess = self._velocities(orders) * in_band * bool(self._factor) / self._scale.limit
        if not (excess > 1).any():
            return None
        shown = orders[excess > 1][:5].tolist()
        rates = ", ".join(rate_in_words(order, survey.rpm) for order in shown)
        why = "alone reach zone C" if normal is None else "were not there in normal running"
        suspect, evidence = Suspect(UNKNOWN, "", shown[0]), f"Tones at {rates} {why}"
        return float(excess.max()), Finding(suspect, self._channel, MEDIUM, evidence, tuple(shown))
