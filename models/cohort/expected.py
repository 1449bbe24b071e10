"""The expected values of every machine in a cohort."""

from brinell.core.records import Rows
from brinell.models.expected.expected_values import Expectation, ExpectedParts, ExpectedValues
from brinell.models.expected.feature_model import FeatureModel
from brinell.models.expected.history import ContextHistory
from brinell.models.expected.recipes import Recipes
from brinell.models.numerics.side_by_side import SideBySide, Stack


class ExpectedTogether:
    def __init__(self) -> None:
        self._values: dict[int, ExpectedValues] = {}
        self.histories, self._recipes = SideBySide[ContextHistory](), SideBySide[Recipes]()
        self._models = SideBySide[FeatureModel]()

    def put(self, place: int, expected: ExpectedValues) -> None:
        self._values[place] = expected
        self.histories.put(place, expected.history)
        self._recipes.put(place, expected.recipes)
        if expected.whole_model:
            self._models.put(place, expected.whole_model)

    def follow(self, rows: Rows, stack: Stack) -> Expectation | None:
        """None for machines that have no contexts."""
        if not self._values:
            return None
        values = [self._values[place] for place in stack.places]
        history = values[0].history.follow(rows, self.histories.each(stack))
        parts = ExpectedParts(stack, values, self._recipes.each(stack), self._models.each(stack))
        return values[0].follow(rows, history, rows.running, parts)
