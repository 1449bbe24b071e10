"""The one chain of operators that every mode runs. Only the ends differ."""

from brinell.core.outcomes import Outcome
from brinell.core.records import Message
from brinell.models.profile import Profiles
from brinell.operators.features import features
from brinell.operators.join import Joined, join
from brinell.operators.keyed import Keyed
from brinell.operators.lstm import lstm
from brinell.operators.training import Trainer
from brinell.operators.verdicts import verdicts
from brinell.operators.windows import windows


def describe(messages: Keyed[Message], profiles: Profiles) -> Keyed[Joined]:
    """Each machine's feature rows."""
    extracted = features("features", windows("windows", messages, profiles), profiles)
    return join("join", extracted, profiles)


def assess(messages: Keyed[Message], profiles: Profiles, trainer: Trainer) -> Keyed[Outcome]:
    forecasts = lstm("lstm", describe(messages, profiles), profiles, trainer)
    return verdicts("verdicts", forecasts, profiles, trainer)
