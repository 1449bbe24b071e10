"""How long each command takes on a small input, and on a large one and ten times that."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import soundfile

from processes import BRINELL

REPLAYS = {
    "Slow values, 8 channels, Parquet": ("parquet", 8, 1, 100_000),
    "Slow values, 8 channels, CSV": ("csv", 8, 1, 100_000),
    "Slow values, 64 channels": ("parquet", 64, 1, 20_000),
    "Windows of 75, 1 channel": ("parquet", 1, 75, 40_000),
    "Windows of 25,600, 1 channel": ("parquet", 1, 25_600, 1000),
    "Windows of 2,048, 64 channels": ("parquet", 64, 2048, 200),
    "Windows of 2,048, 2 channels, CSV": ("csv", 2, 2048, 1000),
    "Windows of 2,048, 2 channels, WAV": ("wav", 2, 2048, 4000),
}
"""The format, channels, samples in a window, and windows."""


def wait(*arguments, **environment):
    """Wall seconds and peak megabytes."""
    began, peak = time.monotonic(), 0
    command = [BRINELL, *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0, arguments
    return f"{time.monotonic() - began:.1f} s, {peak / 2**20:.0f} MB"


def noise(path, channels, rows):
    rng, names = np.random.default_rng(0), [f"c{n}" for n in range(channels)]
    schema = pa.schema([(name, pa.float32()) for name in names])
    writers = {
        ".parquet": lambda: pq.ParquetWriter(path, schema, use_dictionary=False),
        ".csv": lambda: pyarrow.csv.CSVWriter(path, schema),
        ".wav": lambda: soundfile.SoundFile(path, "w", 25_600, channels),
    }
    with writers[path.suffix]() as writer:
        for start in range(0, rows, step := 2**21 // channels):
            part = rng.standard_normal((channels, min(step, rows - start)), np.float32) / 8
            writer.write(part.T if path.suffix == ".wav" else pa.table(list(part), schema=schema))
    return path


def replay(folder, kind, channels, window, windows, **environment):
    path = noise(folder / f"a.{kind}", channels, window * windows)
    flags = "--rate", 1 if window == 1 else 25_600, "--window", window
    warmup = 1000 if window == 1 else 100
    flags += "--warmup", warmup, "--out", folder / "out", "--force"
    return wait("replay", path, *flags, **environment)


def main(folder):
    replay(folder, "parquet", 2, 2048, 300)  # Fills the cache of compiled code.
    replay(folder, "parquet", 2, 1, 2000)
    print("\n| Command | Time, memory |\n|---|---|")
    print(f"| `--help` | {wait('--help')} |")
    print(f"| `check` | {wait('check', Path(__file__).parents[1] / 'examples/plc.toml')} |")
    print(f"| `replay`, 2,000 rows of slow values | {replay(folder, 'csv', 8, 1, 2000)} |")
    print(f"| `replay`, 300 waveform windows | {replay(folder, 'parquet', 2, 2048, 300)} |")
    cold = replay(folder, "parquet", 2, 2048, 300, NUMBA_CACHE_DIR=str(folder / "cold"))
    print(f"| The same, with no kernel compiled | {cold} |")
    print(f"| `compile` | {wait('compile', NUMBA_CACHE_DIR=str(folder / 'colder'))} |")
    bearing = "--rate", 25_600, "--rpm", 1800, "--bearing", "9,7.9,39"
    print(f"| `diagnose`, 24 s of signal | {wait('diagnose', folder / 'a.parquet', *bearing)} |")
    print("\n| `replay` | Windows | Time, memory | Ten times as many |\n|---|---|---|---|")
    for title, (*shape, windows) in REPLAYS.items():
        if not sys.argv[1:] or sys.argv[1] in title:
            found = " | ".join(replay(folder, *shape, count) for count in (windows, 10 * windows))
            print(f"| {title} | {windows:,} | {found} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name))
