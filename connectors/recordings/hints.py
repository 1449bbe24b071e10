"""What a person says about a file that the file itself does not."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hints:
    channels: tuple[str, ...] = ()
    rate: float | None = None
    time: str | None = None
    decimal: str | None = None
    dates: str | None = None
    unit: str = ""
    sheet: str | None = None
