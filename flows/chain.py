"""The one chain of operators that every mode runs. Only the ends differ."""

from typing import Any

import bytewax.operators as op

from brinell.core.records import Event, Message, Outcome, Rows
from brinell.models.profile import Profiles
from brinell.operators.features import features
from brinell.operators.join import join
from brinell.operators.keyed import Keyed
from brinell.operators.lstm import Trainer, lstm
from brinell.operators.verdicts import verdicts
from brinell.operators.windows import windows


def describe(messages: Keyed[Message], profiles: Profiles) -> tuple[Keyed[Rows], Keyed[Event]]:
    """Each machine's feature rows, and events about the messages themselves."""
    extracted = features("features", windows("windows", messages, profiles), profiles)
    parted: Any = op.branch("is_event", extracted, lambda item: isinstance(item[1], Event))
    return join("join", parted.falses, profiles), parted.trues


def assess(messages: Keyed[Message], profiles: Profiles, trainer: Trainer) -> Keyed[Outcome]:
    rows, losses = describe(messages, profiles)
    judged = verdicts("verdicts", lstm("lstm", rows, profiles, trainer), profiles)
    outcomes: Keyed[Outcome] = op.merge("outcomes", losses, judged)
    return outcomes
