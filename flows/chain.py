"""The one chain of operators that every mode runs. Only the ends differ."""

from brinell.core.outcomes import Outcome
from brinell.core.records import Message
from brinell.models.profile import Profiles
from brinell.operators.bad_periods import Periods
from brinell.operators.features import features
from brinell.operators.join import Joined, join
from brinell.operators.keyed import Keyed
from brinell.operators.machines import machines
from brinell.operators.training import Trainer
from brinell.operators.windows import windows


def describe(messages: Keyed[Message], profiles: Profiles) -> Keyed[Joined]:
    """Only as far as each machine's feature rows."""
    cut = windows("windows", messages, profiles)
    return join("join", features("features", cut, profiles), profiles)


def assess(
    messages: Keyed[Message],
    profiles: Profiles,
    trainer: Trainer,
    live: bool = False,
    bad_periods: Periods | None = None,
) -> Keyed[Outcome]:
    """A `live` line judges like machines together, so most windows come as `AssessedTogether`.

    There an exception in a machine's model only gives a `ModelFailure`. A replay's `bad_periods`
    are kept out of the warm-up.
    """
    return machines("machines", messages, profiles, trainer, live, bad_periods or {})
