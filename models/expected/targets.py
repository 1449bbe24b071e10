"""The scale on which features are regressed."""

from typing import NamedTuple

import numpy as np

from brinell.core.records import Floats, Ints


class TargetScale(NamedTuple):
    """A target is a feature less its usual value, or the logarithm of its ratio to that.

    Both arrays are [feature], or [row, feature] for the rows of several machines.
    """

    usual: Floats
    floors: Floats
    """Above 0 for a feature that is modelled by its ratio."""

    def targets(self, seen: Floats) -> Floats:
        targets, ratio = seen - self.usual, self.floors > 0
        if ratio.any():
            np.divide(np.maximum(seen, self.floors), self.usual, where=ratio, out=targets)
            np.log(targets, where=ratio, out=targets)
        return targets

    def values(self, targets: Floats) -> Floats:
        values, ratio = targets + self.usual, self.floors > 0
        if ratio.any():
            np.multiply(self.usual, np.exp(targets.clip(max=50)), where=ratio, out=values)
        return values

    def differences(
        self, changes: Floats, values: Floats, of: Ints | slice = slice(None)
    ) -> Floats:
        """Changes of the targets, in the features' own units."""
        ratio = self.floors[..., of] > 0
        return (
            np.where(ratio, values * np.expm1(changes.clip(max=50)), changes)
            if ratio.any()
            else changes
        )
