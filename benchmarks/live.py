"""`brinell run` on Kafka beside the peers, in turn on the same messages."""

import re
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np

import rig
from brinell.connectors.plant_file import load_plant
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


def pace(reader, rate, seconds):
    """The share of a core, and each delay in ms with its count. Ours are buckets' upper ends."""
    line, messages = reader.line, int(rate * seconds)
    earlier = delays_so_far(reader) if isinstance(reader, Ours) else None
    began, before = time.monotonic(), cpu(reader.process)
    with scraped(reader):
        line.send(messages, rate)
    assert time.monotonic() - began < 1.05 * seconds + 2, "the sender could not keep the pace"
    busy = (cpu(reader.process) - before) / seconds
    catch_up(reader)
    if earlier is not None:
        return busy, delays_so_far(reader) - earlier
    delays = reader.delays[reader.done() - messages + 1 :][:messages] - line.duration
    return busy, Counter((delays // 10**6).tolist())


def delays_so_far(ours):
    buckets = ours.series("brinell_latency_seconds_bucket")
    ends = [1000 * float(re.search(r'le="(.*?)"', key)[1]) for key in buckets]
    return Counter(dict(zip(ends, np.diff([0, *buckets.values()]), strict=True)))


def p99(delays):
    return np.quantile([*delays], 0.99, weights=[*delays.values()], method="inverted_cdf")


def latency(reader, rate):
    busy, delays = pace(reader, rate, _PACED_SECONDS)
    return p99(delays), busy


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


def fleet(sensor=SLOW, machines=10_000):
    """Each machine sends 8 values a second: 45 s with no snapshot, and 40 s with one.

    The first stands for the rest of the default time between snapshots.
    """
    with rig.rig() as own:
        line = Line(own, machines, sensor, snapshot_seconds=130)
        ours, ready = Ours(line), time.monotonic()
        for rounds in (1, 3):
            line.send(rounds * machines, machines)
            catch_up(ours)
        plain_busy, plain = pace(ours, machines, 45)
        time.sleep(ready + 125 - time.monotonic())
        busy, with_snapshot = pace(ours, machines, 40)
        size, plant = megabytes(ours.process), load_plant(line.plant)
    period = plant.model_copy(update={"snapshot_seconds": None}).snapshot_interval(line.name)
    whole = with_snapshot + Counter({ms: n * (period - 40) / 45 for ms, n in plain.items()})
    busy = (40 * busy + (period - 40) * plain_busy) / period
    kind = "with a context" if sensor is WITH_LOAD else "with no context"
    late = sum(count for ms, count in with_snapshot.items() if ms > 1000) / machines
    print(
        f"\n{machines:,} machines at 1 Hz, {kind}:"
        f" {busy:.0%} of a core, {size:,.0f} MB, p99 {p99(whole):.0f} ms. Every {period} s a"
        f" snapshot makes {late:.1f} s of windows over a second late",
        flush=True,
    )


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
