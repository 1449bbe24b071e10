"""One machine's exception must not stop its line: a resume would only meet it again."""

import logging

from brinell.core.outcomes import ModelFailure

log = logging.getLogger(__name__)


class Isolation:
    """Of one step. Where it is off, as in a replay, an exception ends the run."""

    def __init__(self, step_id: str, on: bool) -> None:
        self.step_id, self._on = step_id, on
        self._logged: set[tuple[str, type]] = set()

    def report(self, machine: str, error: Exception) -> ModelFailure:
        if not self._on:
            raise error
        if (machine, type(error)) not in self._logged:
            self._logged.add((machine, type(error)))
            log.error("%s: the step %s failed", machine, self.step_id, exc_info=error)
        error.__traceback__ = None  # A failed training raises this same error for every window.
        return ModelFailure(machine, f"{type(error).__name__} in {self.step_id}: {error}"[:200])
