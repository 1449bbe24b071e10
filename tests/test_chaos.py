"""Faults at seeded random moments. `make chaos` runs the full form, and CHAOS_SEED varies it."""

import os
import sys
from contextlib import closing

import pytest

from chaos import Line

FULL = os.environ.get("CHAOS") == "full"
SEED = int(os.environ.get("CHAOS_SEED", "0"))

EVERYWHERE = [
    "kill_monitor",
    "kill_monitor",
    "kill_while_starting",
    "command_and_kill",
    "fill_disk",
]
ON_KAFKA = ["kill_gateway", "restart_broker", "corrupt"]


@pytest.mark.parametrize("mode", ["kafka", "one box"])
def test_nothing_is_lost_or_told_differently(mode, own_broker, start, tmp_path):
    with closing(Line(start, tmp_path, SEED, own_broker if mode == "kafka" else None)) as line:
        faults = EVERYWHERE + ON_KAFKA * bool(line.kafka)
        if not line.own_disk:
            assert not FULL, "a full disk takes root, to mount a small one"
            faults.remove("fill_disk")
        faults = (
            faults * (3 if line.kafka else 5) + ["long_outage"] * bool(line.kafka)
            if FULL
            else faults
        )
        line.random.shuffle(faults)
        third = len(faults) // 3
        faults[third:third] = ["rescale", "kill_monitor"]
        faults.insert(-third, "rescale")
        for fault in faults:
            line.suffer(fault)
        line.finish()
        summary = f"{mode}: {len(faults)} faults {dict(line.done)}. {line.verify()}"
    print(summary, file=sys.stderr)
