"""Faults at seeded random moments. `make chaos` runs the full form, and CHAOS_SEED varies it."""

import os
import sys
from contextlib import closing

import pytest

from chaos import Line

FULL = os.environ.get("CHAOS") == "full"
SEED = int(os.environ.get("CHAOS_SEED", "0"))

ROUNDS = int(os.environ.get("CHAOS_ROUNDS", "1"))

EVERYWHERE = [
    "kill_monitor",
    "kill_while_starting",
    "command_and_kill",
    "fill_disk",
    "backup_and_restore",
]
ON_KAFKA = ["kill_gateway", "restart_broker", "corrupt"]
ON_ONE_BOX = ["clock_leaps_ahead", "clock_steps_back", "edit_plant"]
"""The full form has these on Kafka too."""
WITHOUT_RESTART = 7 * ["command"] + 4 * ["freeze_monitor", "freeze_devices"]
"""Only in the full form."""


def plan(line):
    faults = EVERYWHERE + ON_KAFKA * bool(line.kafka) + ON_ONE_BOX * (FULL or not line.kafka)
    if not line.own_disk:
        assert not FULL, "a full disk takes root, to mount a small one"
        faults.remove("fill_disk")
    if FULL:
        faults += WITHOUT_RESTART
        faults = 4 * [*faults, "corrupt"] + ["long_outage"] if line.kafka else 6 * faults
    line.random.shuffle(faults)
    first, count = len(faults) // 3, len(faults) // (6 if FULL else 3)
    cluster = ["rescale", "kill_monitor", *faults[first : first + count], "rescale"]
    return faults[:first] + cluster + faults[first + count :]


@pytest.mark.parametrize("seed", range(SEED, SEED + ROUNDS))
@pytest.mark.parametrize("mode", ["kafka", "one box"])
def test_nothing_is_lost_or_told_differently(mode, seed, own_broker, start, tmp_path):
    with closing(Line(start, tmp_path, seed, own_broker if mode == "kafka" else None)) as line:
        faults = plan(line)
        line.warm_up()
        for fault in faults:
            line.suffer(fault)
        line.finish()
        summary = f"{mode}: {len(faults)} faults {dict(line.done)}. {line.verify()}"
    print(summary, file=sys.stderr)
