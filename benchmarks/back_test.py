"""A back-test of a plant's year beside energy-fault-detector: `make bench-back_test`.

    python benchmarks/back_test.py [MACHINES [DAYS [MACHINES_FOR_THE_PEER]]]

Each machine is a Parquet file of eight one-minute tags, three of them contexts. Both sides learn
from the first month and judge the rest.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from peer_environments import peer_python

START, ROWS_A_DAY, WARMUP_DAYS = np.datetime64("2025-01-01", "s"), 1440, 30
CONTEXTS = "load", "speed", "ambient"


def write_machine(path, days, seed):
    """A pump that rests on Sundays. Every third has a bearing that heats up until it is changed."""
    rng, day = np.random.default_rng(seed), np.arange(days * ROWS_A_DAY) / ROWS_A_DAY

    def wandering(every):
        return np.interp(day, knots := np.arange(0, days + 1, every), rng.normal(size=len(knots)))

    def noise(size):
        return rng.normal(0, size, len(day))

    on, repaired = day % 7 < 6, 0.8 * days if seed % 3 == 0 else None
    load = on * np.clip(65 + 12 * np.sin(2 * np.pi * day) + 8 * wandering(0.25), 20, 100)
    ambient = 15 - 8 * np.cos(2 * np.pi * day / 365) + 4 * np.sin(2 * np.pi * day) + wandering(2)
    worn = on * (day < repaired) * np.clip((day - repaired) / 20 + 1, 0, 1) if repaired else 0
    tags = {
        ("load", "%"): load + on * noise(0.3),
        ("speed", "rpm"): on * (1500 - 0.3 * load + noise(1)),
        ("ambient", "degC"): ambient + noise(0.1),
        ("current", "A"): on * (10 + 0.5 * load + noise(0.3)),
        ("pressure", "bar"): on * (6 - 2e-4 * load**2 + noise(0.03)),
        ("winding", "degC"): ambient + 0.6 * load + noise(0.3),
        ("bearing", "degC"): ambient + 0.3 * load + 20 * worn + noise(0.3),
        ("vibration", "mm/s"): on * (1 + 0.01 * load) * (1 + worn + noise(0.03)),
    }
    fields = [pa.field(name, pa.float32(), metadata={"unit": unit}) for name, unit in tags]
    schema = pa.schema([("time", pa.timestamp("s", "UTC")), *fields])
    times = START + (60 * np.arange(len(day))).astype("m8[s]")
    columns = [times, *(each.astype("f4") for each in tags.values())]
    pq.write_table(pa.table(columns, schema=schema), path, use_dictionary=False)
    if not repaired:
        return None
    return f"{path.stem},{START + np.timedelta64(round(repaired * 86_400), 's')},Bearing replaced\n"


def brinell(files, log, out, cores):
    """Wall seconds of the whole command, and a hash of each file that it wrote."""
    command = [sys.executable, "-m", "brinell.cli", "replay", *files, "--log", log, "--out", out]
    command += ["--context", ",".join(CONTEXTS), "--running", "load:5"]
    began, own = time.monotonic(), sorted(os.sched_getaffinity(0))[:cores]
    subprocess.run(
        [*command, "--warmup", str(WARMUP_DAYS * ROWS_A_DAY)],
        check=True,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, own),
    )
    seconds, hashes = time.monotonic() - began, {}
    for path in filter(Path.is_file, out.rglob("*")):
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha1").digest()
    shutil.rmtree(out)
    return seconds, hashes


def peer(files):
    """Seconds of fit and predict for each machine on one core, without imports and reading."""
    script, core = Path(__file__).with_name("back_test_peer.py"), min(os.sched_getaffinity(0))
    done = subprocess.run(
        [peer_python("months"), script, str(WARMUP_DAYS * ROWS_A_DAY), ",".join(CONTEXTS), *files],
        preexec_fn=lambda: os.sched_setaffinity(0, [core]),
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stderr
    return [float(each) for each in done.stdout.splitlines()[-1].split()]


def main(folder, machines=60, days=365, for_peer=2):
    files, log = [folder / f"P{n:02}.parquet" for n in range(machines)], folder / "log.csv"
    entries = [write_machine(path, days, seed) for seed, path in enumerate(files)]
    log.write_text("".join(["machine,time,what\n", *filter(None, entries)]))
    brinell(files[:1], log, folder / "out", 2)  # Compiles whatever is missing.
    (one, first), (two, second) = (brinell(files, log, folder / "out", cores) for cores in (1, 2))
    same = first and first == second
    print(f"{machines} machines, {days} days, {machines * days * ROWS_A_DAY:,} rows")
    print(f"Brinell: {one:.1f} s on one core, {two:.1f} s on two, which is {one / two:.2f} times")
    print(f"The files from one core and from two are {'identical' if same else 'DIFFERENT'}")
    if for_peer:
        theirs = np.mean(peer(files[:for_peer])) * machines
        print(
            f"energy-fault-detector: {theirs:.0f} s on one core, scaled up from {for_peer} of the "
            f"machines. Brinell is {theirs / one:.1f} times as fast on one core"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name), *map(int, sys.argv[1:]))
