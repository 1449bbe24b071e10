"""Replay and feature extraction beside what a careful engineer would write: `make bench`."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from brinell.connectors.inputs.wire import Codec
from brinell.connectors.simulator.model import ModelledSignal
from brinell.core.records import Block, Features
from brinell.core.settings.plant import Machine
from brinell.core.settings.sensors import Sensor
from brinell.core.settings.simulation import Simulation
from brinell.models.features.extract import feature_set
from brinell.models.profile import Profile
from peer_environments import peer_python
from peers import fastest

RATE, WARMUP = 25_600, 200
WINDOWS = (1024, 2560, 4096)
CHUNK, PEER_CHUNKS, LONG_SAMPLES = 500, 20, 164_000_000


def sensor(window, **settings):
    return Sensor(rate=RATE, channels={"x": {}, "y": {}}, window={"length": window}, **settings)


def signal(count):
    return ModelledSignal("m", sensor(256), Simulation()).read(0, count).astype(np.float32)


def peer_command(*arguments):
    return [peer_python("speed"), Path(__file__).with_name("peers.py"), *map(str, arguments)]


def cost(command):
    """CPU seconds and peak megabytes of a whole process."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def steady(command, path, window, chunks):
    """Microseconds a window, from a short run and a long one. Then start-up and peak memory."""
    chunk, costs = pa.table(list(signal(CHUNK * window)), names=["x", "y"]), []
    for count in (1, 1 + chunks):
        with pq.ParquetWriter(path, chunk.schema, use_dictionary=False) as writer:
            for _ in range(count):
                writer.write_table(chunk)
        costs.append(np.min([cost(command) for _ in range(3)], axis=0))
    (short, _), (long, megabytes) = costs
    return (long - short) / (chunks * CHUNK) * 1e6, short, megabytes


def replay(folder, window):
    """Each side's long run takes a few seconds, so the plain loop's has fewer windows."""
    path = folder / "a.parquet"
    command = [sys.executable, "-m", "brinell.cli", "replay", path, "--rate", RATE]
    command += ["--window", window, "--warmup", WARMUP, "--out", folder / "out", "--force"]
    ours = steady(command, path, window, LONG_SAMPLES // (CHUNK * window))
    peer = steady(peer_command("loop", path, window), path, window, PEER_CHUNKS)
    return (
        f"{ours[0]:.0f} us | {peer[0]:.0f} us | {peer[0] / ours[0]:.1f} | "
        f"{ours[1]:.1f} s, {peer[1]:.1f} s | {ours[2]:.0f} MB, {peer[2]:.0f} MB"
    )


def features(folder, window):
    samples, starts = signal(100 * window), np.arange(100) * window
    extract = feature_set(sensor(window, bands=0)).extract
    ours = fastest(lambda: extract(samples, starts, starts + window))
    np.save(path := folder / "windows.npy", samples.reshape(200, window))
    peer, general = map(float, subprocess.check_output(peer_command("features", path)).split())
    rates = " | ".join(f"{samples.size / each / 1e6:,.0f}" for each in (ours, peer, general))
    return f"{rates} | {peer / ours:.1f}"


def wire(window):
    settings, time = sensor(window), np.zeros(1, np.int64)
    codec = Codec({"pump": Profile("a", "pump", Machine(sensors={"vibration": settings}))})
    values = feature_set(settings).extract(signal(window), time, time + window)
    raw = len(codec.encode(Block("pump", "vibration", 0, np.zeros((2, window), np.int16))))
    thin = len(codec.encode(Features("pump", "vibration", time, time, values)))
    return f"{raw:,} | {thin} | {1 - thin / raw:.1%}"


def table(headings, row):
    print(f"\n| Window | {' | '.join(headings)} |\n|{'---|' * (1 + len(headings))}")
    for window in WINDOWS:
        print(f"| {window:,} | {row(window)} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        headings = ["Brinell, M samples/s", "NumPy and PyWavelets", "TSFEL", "Ratio"]
        table(headings, lambda window: features(Path(name), window))
        table(["Raw bytes", "Features only", "Saved"], wire)
        headings = ["Brinell, per window", "Plain loop", "Ratio", "500 windows", "Peak memory"]
        table(headings, lambda window: replay(Path(name), window))
