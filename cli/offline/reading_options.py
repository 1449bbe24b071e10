"""The options for reading a file, in the groups that commands take them in."""

import inspect
from collections.abc import Callable
from typing import Any

from brinell.cli import options

Group = dict[str, tuple[Any, Any]]
"""Each option's type and default, by its name."""

TABLE: Group = {
    "time": (options.Time, None),
    "decimal": (options.Decimal, None),
    "dates": (options.Dates, None),
    "sheet": (options.Sheet, None),
}
ZONED_TABLE: Group = TABLE | {"timezone": (options.Timezone, None)}
RECORDING: Group = {
    "rate": (options.Rate, None),
    "channels": (options.Channels, ""),
    "unit": (options.Unit, ""),
    **TABLE,
}
EXPORT: Group = {
    **RECORDING,
    **ZONED_TABLE,
    "tag": (options.Tag, ""),
    "good": (options.Good, ""),
    "hold": (options.Hold, None),
}


def reads[F: Callable[..., None]](group: Group) -> Callable[[F], F]:
    """Gives a command these options too. It receives them in its `**reading`."""

    def extend(command: F) -> F:
        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
            )
            for name, (kind, default) in group.items()
        ]
        vars(command)["__signature__"] = inspect.Signature([*own, *added])
        command.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return command

    return extend
