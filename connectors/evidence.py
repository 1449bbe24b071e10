"""The window that opened each incident, as `<incident>.parquet`, which `replay` can read."""

from pathlib import Path

from brinell.core.records import Event, Outcome
from brinell.models.profile import Profiles

MAX_FILES = 2000


def keep_evidence(folder: Path, profiles: Profiles, outcomes: list[Outcome]) -> None:
    for event in outcomes:
        if isinstance(event, Event) and event.evidence is not None:
            import pyarrow as pa
            import pyarrow.parquet

            sensor = profiles[event.machine].machine.lead_sensor
            notes = {"brinell_version": "1", "sample_rate_hz": str(sensor.rate)}
            table = pa.table(list(event.evidence), names=sensor.signals, metadata=notes)
            folder.mkdir(exist_ok=True)
            partial = folder / "partial"
            pyarrow.parquet.write_table(table, partial)
            partial.replace(folder / f"{event.details['incident']}.parquet")
            files = list(folder.glob("*.parquet"))
            if len(files) > MAX_FILES:
                min(files, key=lambda path: path.stat().st_mtime).unlink()
