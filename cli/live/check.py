"""brinell check"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from brinell.connectors.model_file import load_line
from brinell.connectors.plant_file import load_plant
from brinell.connectors.sources.line import check_readable, sensors_on
from brinell.connectors.sources.registry import open_source
from brinell.connectors.store.retention.shares import expected_spans
from brinell.connectors.store.schema import Tier
from brinell.core.events import span_in_words
from brinell.core.settings.plant import Plant
from brinell.models.features import velocity
from brinell.models.profile import Profiles
from brinell.runtime.edits import preview

_TIERS = {Tier.WHOLE: "every window", Tier.MINUTE: "minutes", Tier.HOUR: "hours"}


def check(path: Path) -> None:
    plant = load_plant(path)
    for name, bus in plant.buses.items():
        print(*open_source(bus).describe(name, sensors_on(plant, name)), sep="\n")
    for line, settings in plant.lines.items():
        print(f"Line {line}: console on port {plant.port(line)}")
        for name, profile in (profiles := load_line(plant, line)).items():
            sensor, machine = profile.machine.lead_sensor, profile.machine
            why = velocity.obstacle(sensor) if sensor.is_waveform else ""
            print(
                f"  {name}: a window of {sensor.length:,} every {sensor.period:.3g} s, "
                f"{machine.warmup_windows:,} for warm-up{f'. No ISO zone: {why}' if why else ''}"
            )
        print(*_history(plant, line, profiles), sep="\n")
        if said := list(preview(plant.state / line, profiles)):
            print(f"  With the state in {plant.state / line}:", *said, sep="\n    ")
        if settings.buses:
            check_readable(plant, line)
        elif not plant.kafka:
            print("  No sensor has a bus, so this line can be replayed but not run")
    print(f"{path} is valid")


def _history(plant: Plant, line: str, profiles: Profiles) -> Iterator[str]:
    alike = defaultdict[str, list[str]](list)
    for name, spans in expected_spans(
        profiles, plant.retention, plant.snapshot_interval(line)
    ).items():
        words = (f"{_TIERS[tier]} for {span_in_words(span)}" for tier, span in spans.items())
        alike[", ".join(words)].append(name)
    yield f"  History within {plant.retention.megabytes:,} MB, roughly:"
    for kept, names in alike.items():
        others = f" and {len(names) - 3:,} more" * (len(names) > 3)
        yield f"    {', '.join(names[:3])}{others}: {kept}"
