"""Machines, signals and flows for the tests."""

import os
import shutil
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import bytewax.operators as op
import numpy as np
import pytest
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig
from bytewax.testing import TestingSink, TestingSource, run_main

from brinell.connectors.model_file import load_profile
from brinell.core.outcomes import Assessed, Event, by_machine
from brinell.core.records import SECOND, Block, Message
from brinell.core.settings.plant import Machine
from brinell.core.settings.validation import validate
from brinell.flows.chain import assess, describe
from brinell.operators.training import Trainer

ROOT = Path(__file__).parent.parent
RATE, WINDOW = 1000, 256


def program(name, *other_names):
    """An outside program. Its absence is a skip on a laptop and a failure in CI."""
    if path := next(filter(None, map(shutil.which, (name, *other_names))), None):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not installed")
    pytest.skip(f"{name} is not installed")


def recordings(name):
    folder = os.environ.get("BRINELL_DATA")
    if not folder:
        pytest.skip("BRINELL_DATA does not name a folder of public recordings")
    return Path(folder) / name


def waveform(**settings):
    channels = {"x": {"unit": "g"}, "y": {"unit": "g"}}
    return {"rate": RATE, "window": {"length": WINDOW}, "channels": channels} | settings


def profile(name="m", **settings):
    tables = {"warmup": 100, "lstm": {"enabled": False}, "sensors": {"s": waveform()}} | settings
    return load_profile("line", name, validate(Machine, tables, "test"))


def hum(windows, seed=0):
    """Two channels of a steady machine: tones in noise."""
    time = np.arange(windows * WINDOW) / RATE
    tones = np.sin(2 * np.pi * 31.3 * time) + 0.4 * np.sin(2 * np.pi * 187.8 * time)
    return tones + 0.5 * np.random.default_rng(seed).standard_normal((2, len(time)))


def during(first, last):
    """The samples of these windows."""
    return slice(first * WINDOW, last * WINDOW)


def whine(samples, span, size=1.0, hertz=333.0):
    time = np.arange(samples.shape[-1])[span] / RATE
    samples[..., span] += size * np.sin(2 * np.pi * hertz * time)
    return samples


def blocks(samples, size=10_000, rate=RATE, machine="m", sensor="s"):
    return [
        Block(machine, sensor, round(at * SECOND / rate), samples[:, at : at + size])
        for at in range(0, samples.shape[1], size)
    ]


def in_time_order(lead, follower):
    """As a gateway publishes them: a follower's samples before any lead block that they precede."""
    ends = [(block.time + block.samples.shape[1] * SECOND // RATE, block) for block in lead]
    timed = sorted([(block.time, block) for block in follower] + ends, key=lambda each: each[0])
    return [block for _, block in timed]


@dataclass
class Run:
    outcomes: list

    def column(self, pick, machine="m"):
        return np.concatenate(
            [pick(o) for o in self.outcomes if isinstance(o, Assessed) and o.machine == machine]
        )

    @property
    def alarm(self):
        return self.column(lambda each: each.verdicts.alarm)

    @property
    def faults(self):
        return self.column(lambda each: each.rows.faults)

    def events(self, *kinds):
        events = [each for each in self.outcomes if isinstance(each, Event)]
        return [each for each in events if not kinds or each.kind in kinds]

    def kinds(self, *ignored):
        ignored = ("warmup_done", "condition_found", "stage_changed", *ignored)
        return [each.kind for each in self.events() if each.kind not in ignored]


def rows_of(items, machine):
    """Only as far as the feature rows."""
    flow, out = Dataflow("test"), []
    source = op.input("in", flow, TestingSource([(item.machine, item) for item in items], 1000))
    op.output("out", describe(source, {machine.name: machine}), TestingSink(out))
    run_main(flow)
    return [rows for _, rows in out]


def run_flow(items, *profiles, batch=1000, recovery=None, trainer=None, live=False):
    """A list in and a list out. Each item's batch is snapshotted when `recovery` is a folder."""
    keyed = ((item.machine, item) if isinstance(item, Message) else item for item in items)
    flow, out = Dataflow("test"), []
    with closing(trainer or Trainer(patient=True)) as training:
        source = op.input("in", flow, TestingSource(keyed, batch))
        op.output(
            "out", assess(source, {p.name: p for p in profiles}, training, live), TestingSink(out)
        )
        if recovery:
            run_main(flow, epoch_interval=timedelta(0), recovery_config=RecoveryConfig(recovery))
        else:
            run_main(flow)
    return Run(by_machine([outcome for _, outcome in out]))
