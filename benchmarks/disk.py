"""Bytes written to disk by a running line, by the kernel's counters. It needs Linux.

    python benchmarks/disk.py [steady] [warmup] [box] [--seconds N]

Each case runs for one whole period between snapshots. With `--seconds`, that period is shortened
and the snapshots' bytes are scaled back to the default period. The store's are not, so they read
too high. The temporary folder must be on a real disk.
"""

import argparse
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
import tomli_w

import rig
from brinell.core.settings.plant import _SNAPSHOT_SECONDS
from processes import BRINELL, free_port, metric, status, wait_for
from rig import Line, waveform

MACHINES, WINDOWS_A_SECOND = 200, 1000
PERIOD = _SNAPSHOT_SECONDS
MONITOR = sys.executable, Path(__file__).with_name("named_threads.py").resolve(), "run"
PARTS = "spool", "store", "snapshots", "other"


def written_by(path):
    counts = dict(line.split(": ") for line in (path / "io").read_text().splitlines())
    return int(counts["write_bytes"]) - int(counts["cancelled_write_bytes"])


def written(process):
    """The main thread runs the flow: it writes the snapshots, and the few events."""
    own, parts = Path(f"/proc/{process.popen.pid}"), Counter()
    for task in own.glob("task/*"):
        with suppress(OSError):
            name = "snapshots" if task.name == own.name else (task / "comm").read_text().strip()
            parts[name] += written_by(task)
    known = {name: parts[name] for name in PARTS[:-1]}
    whole_disk = psutil.disk_io_counters().write_bytes
    return Counter(known, other=written_by(own) - sum(known.values()), disk=whole_disk)


def one_period(process, folder):
    """From just after one snapshot to just after the next: the seconds, and the bytes.

    What is in a write-ahead log has yet to be copied into its file, so the growth of the logs is
    added. Without that, a short run would miss up to half.
    """

    def checkpoints():
        with closing(sqlite3.connect(f"file:{folder}/store.sqlite?mode=ro", uri=True)) as db:
            return db.execute("SELECT checkpoints FROM base").fetchone()

    marks = []
    for _ in range(2):
        before = checkpoints()
        wait_for(lambda b=before: checkpoints() > b, "a snapshot", 3 * PERIOD + 60)
        time.sleep(3)
        counts = written(process)
        counts.update(spool=uncopied(folder / "signals.sqlite"))
        counts.update(store=uncopied(folder / "store.sqlite"))
        marks.append((time.monotonic(), counts))
    (began, first), (ended, last) = marks
    return ended - began, {name: last[name] - first[name] for name in (*PARTS, "disk")}


def uncopied(database):
    """Bytes of the distinct pages in a database's log, by the layout in SQLite's file format."""
    with suppress(FileNotFoundError):
        log = database.with_name(f"{database.name}-wal").read_bytes()
        size, salts = int.from_bytes(log[8:12]), log[16:24]
        frames = (log[at : at + 16] for at in range(32, len(log), 24 + size))
        return size * len({frame[:4] for frame in frames if frame[8:] == salts})
    return 0


def report(title, measured, period, unit):
    seconds, parts = measured
    parts["snapshots"] *= period / PERIOD
    scale = {"hour": 3600, "day": 86_400}[unit] / seconds / 1e6
    cells = [*(parts[name] for name in PARTS), sum(parts[name] for name in PARTS), parts["disk"]]
    cells = [f"{each * scale:,.0f}" for each in cells]
    print(f"| {title}, MB in one {unit} | {' | '.join(cells)} |", flush=True)


def on_kafka(title, period, warmup=None):
    with rig.rig() as own:
        line = Line(own, MACHINES, waveform(), True, warmup, snapshot_seconds=period)
        process = own.start(*MONITOR, line.plant)
        process.says("Monitoring line", 300)
        wait_for(lambda: status(line.port, "/readyz") == 200, "the monitor")
        line.send(1500 * MACHINES if warmup else 10 * MACHINES)  # A warm-up at its fullest.
        done = threading.Event()

        def feed():
            while not done.is_set():
                line.send(5 * WINDOWS_A_SECOND, WINDOWS_A_SECOND)

        wait_for(lambda: metric(line.port, "brinell_windows_total") == line.sent, "them all", 600)
        (feeder := threading.Thread(target=feed)).start()
        try:
            measured = one_period(process, own.folder / "brinell-state" / line.name)
        finally:
            done.set()
            feeder.join()
    report(f"{title}, {WINDOWS_A_SECOND:,} windows/s", measured, period, "hour")


def steady(period):
    on_kafka("Waveforms", period)


def warmup(period):
    on_kafka("Waveforms in warm-up", period, warmup=10**6)


def box(period):
    """The warm-up is short, so that it is over by the first snapshot."""
    channels = {
        "t": {"address": 0, "unit": "degC", "scale": 0.01},
        "level": {"address": 1, "scale": 0.001},
    }
    sensor = {"bus": "b", "rate": 1, "channels": channels}
    machines = {
        f"m{n:03}": {"warmup": max(20, period // 2), "sensors": {"s": sensor | {"device_id": n}}}
        for n in range(1, MACHINES + 1)
    }
    tables = {
        "snapshot_seconds": period,
        "buses": {"b": {"host": "127.0.0.1", "port": free_port()}},
        "lines": {"a": {"machines": machines}},
    }
    with rig.rig() as own:
        (own.folder / "plant.toml").write_text(tomli_w.dumps(tables))
        own.start(BRINELL, "simulate", "plant.toml").says("Simulating")
        port = free_port()
        process = own.start(*MONITOR, "plant.toml", "--port", port)
        process.says("Monitoring line", 300)
        wait_for(lambda: metric(port, "brinell_windows_total"), "windows")
        measured = one_period(process, own.folder / "brinell-state/a")
    report("Two values at 1 Hz on one box", measured, period, "day")


CASES = {each.__name__: each for each in (steady, warmup, box)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seconds", type=int, default=PERIOD)
    given = parser.parse_args()
    headings = "Spool", "Store", "Snapshots", "Other", "In all", "The whole disk, as run"
    print(f"\n| {MACHINES} machines | {' | '.join(headings)} |\n|{'---|' * 7}")
    for case in given.cases:
        CASES[case](given.seconds)
