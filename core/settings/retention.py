"""The plant file's table for how much history a line keeps."""

from pydantic import Field

from brinell.core.settings.schema import Table


class Retention(Table):
    """For each line's store."""

    days: float = Field(90, gt=0, le=36_500)
    """Of whole windows, if there is room. They then become summaries."""
    megabytes: int = Field(10_240, ge=1)
    event_days: float = Field(1825, gt=0, le=36_500)
    """Of events, summaries and the windows of incidents."""
    round_features: bool = True
    """Whether the computed features of calm windows are stored only to within their noise."""
