"""`brinell run` on Kafka beside the peers, in turn on the same messages."""

import re
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np

import rig
from brinell.runtime.service import in_thread
from processes import fetch
from rig import SLOW, Line, Ours, Peer, catch_up, cpu, megabytes, paused, waveform

CASES = {
    "raw": ("Raw, 200 machines", 200, waveform(), False, 40_000),
    "features": ("Features only, 200 machines", 200, waveform(), True, 100_000),
    "slow": ("Slow values, 1,000 machines of 8 channels", 1000, SLOW, False, 200_000),
}
ENGINES = ("quix", "bytewax")
_PEER_SHARE = 4
"""The peers take one message at a time, so a shorter backlog shows their rate as well."""
_PACED_SECONDS = 40
"""Brinell takes a snapshot in each such time, which is 15 times as often as by default."""
_SCRAPE_SECONDS = 15
WITH_LOAD = SLOW | {"channels": SLOW["channels"] | {"c7": {"scale": rig.SCALE, "context": True}}}


def throughput(reader, messages):
    """Microseconds of CPU for each message of a backlog, after a first one to settle in."""
    line = reader.line
    line.send(10 * line.machines)
    catch_up(reader)
    with paused(reader.process):
        line.send(messages)
        before = cpu(reader.process)
    catch_up(reader)
    return (cpu(reader.process) - before) / messages * 1e6


@contextmanager
def scraped(reader):
    """As by Prometheus. The peers have no metrics."""

    def scrape():
        while isinstance(reader, Ours) and not done.wait(_SCRAPE_SECONDS):
            fetch(reader.line.port, "/metrics")

    with in_thread(scrape, done := threading.Event()):
        yield


def latency(reader, rate, seconds=_PACED_SECONDS):
    """The 99th percentile in ms, and the share of a core. Ours is a bucket's upper end."""
    line, messages, buckets = (
        reader.line,
        int(rate * seconds),
        "brinell_latency_seconds_bucket",
    )
    earlier, before = (
        reader.series(buckets) if isinstance(reader, Ours) else None,
        cpu(reader.process),
    )
    began = time.monotonic()
    with scraped(reader):
        line.send(messages, rate)
    assert time.monotonic() - began < 1.05 * seconds + 1, "the sender could not keep the pace"
    busy = (cpu(reader.process) - before) / seconds
    catch_up(reader)
    if earlier is None:
        return np.quantile(
            reader.delays[reader.done() - messages + 1 :][:messages] - line.duration, 0.99
        ) / 1e6, busy
    counts = {
        float(re.search(r'le="(.*?)"', key)[1]): n - earlier[key]
        for key, n in reader.series(buckets).items()
    }
    return 1000 * min(end for end, n in counts.items() if n >= 0.99 * counts[np.inf]), busy


def compare(case):
    title, machines, sensor, features, messages = CASES[case]
    with rig.rig() as own:
        peers = {
            engine: Peer(Line(own, machines, sensor, features, warmup=10), engine)
            for engine in ENGINES
        }
        costs = {}
        for engine, peer in peers.items():
            with paused(*(each.process for each in peers.values() if each is not peer)):
                costs[engine] = throughput(peer, messages // _PEER_SHARE)
        best = min(costs, key=costs.get)
        rate, sizes = (
            1e6 / costs[best] / 2,
            {name: megabytes(each.process) for name, each in peers.items()},
        )
        rig.end(next(each for name, each in peers.items() if name != best).process)
        theirs = latency(peers[best], rate)
        rig.end(peers[best].process)

        ours = Ours(Line(own, machines, sensor, features, snapshot_seconds=_PACED_SECONDS))
        cost = throughput(ours, messages)
        size, delay = megabytes(ours.process), latency(ours, rate)
    cells = [
        f"{cost:.0f} us, {size:.0f} MB",
        *(f"{costs[e]:.0f} us, {sizes[e]:.0f} MB" for e in ENGINES),
        f"{costs[best] / cost:.1f}",
    ]
    paced = [f"{rate:,.0f}/s", *("{:.0f} ms at {:.0%}".format(*each) for each in (delay, theirs))]
    paced.append(f"{delay[1] / theirs[1]:.2f}")
    print(f"| {title} | {' | '.join(cells + paced)} |", flush=True)


def fleet(sensor=SLOW, seconds=300, machines=10_000):
    """Each machine sends 8 values a second. One snapshot falls within the time that is measured."""
    with rig.rig() as own:
        ours = Ours(line := Line(own, machines, sensor, snapshot_seconds=seconds))
        line.send(machines, machines)
        catch_up(ours)
        line.send(5 * machines, machines)
        p99, busy = latency(ours, machines, seconds)
        kind = "with a context" if sensor is WITH_LOAD else "with no context"
        size = f"{busy:.0%} of a core, {megabytes(ours.process):,.0f} MB"
        print(f"\n{machines:,} machines at 1 Hz, {kind}: {size}, p99 {p99:.0f} ms", flush=True)


def two_lines(messages=40_000):
    """Wall time. The broker and this script share the two cores."""
    with rig.rig() as own:
        readers, rates = [Ours(Line(own, 200, waveform())) for _ in range(2)], []
        for reader in readers:
            throughput(reader, 2000)
        for some in (readers[:1], readers):
            with paused(*(each.process for each in some)):
                for each in some:
                    each.line.send(messages)
            rates.append(len(some) * messages / catch_up(*some))
    print(f"\nOne line: {rates[0]:,.0f} windows/s. Two: {rates[1] / rates[0]:.2f} times that")


def main(*names):
    headings = (
        "Brinell",
        "Quix Streams",
        "Bytewax",
        "Ratio",
        "Paced at",
        "Brinell's p99",
        "The faster peer's",
        "Share of its CPU",
    )
    print(f"\n| On Kafka, for each message | {' | '.join(headings)} |\n|{'---|' * 9}")
    others = {"lines": two_lines, "fleet": fleet, "contexts": lambda: fleet(WITH_LOAD)}
    for name in names or [*CASES, *others]:
        compare(name) if name in CASES else others[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
