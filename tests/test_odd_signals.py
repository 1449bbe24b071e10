"""Whatever a sensor sends, the flow goes on: an exception would come back at every restart."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brinell.core.events import to_json
from support import blocks, profile, run_flow

SHAPES = {
    "noise": lambda rng, n: rng.standard_normal(n),
    "zero": lambda rng, n: np.zeros(n),
    "flat": lambda rng, n: np.full(n, 3.3),
    "missing": lambda rng, n: np.full(n, np.nan),
    "patchy": lambda rng, n: np.where(rng.random(n) < 0.02, np.inf, rng.standard_normal(n)),
    "ramp": lambda rng, n: np.arange(n, dtype=float),
    "switch": lambda rng, n: np.arange(n) // 50 % 2.0,
    "wild": lambda rng, n: rng.standard_cauchy(n) ** 3,
}
stretch = st.tuples(
    st.sampled_from(list(SHAPES)), st.sampled_from([1, 1, -1e-30, 1e30, 1e-200, 1e200])
)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@settings(max_examples=120)
@given(
    channels=st.lists(st.lists(stretch, min_size=3, max_size=3), min_size=1, max_size=3),
    window=st.sampled_from([1, 1, 3, 16]),
    warmup=st.sampled_from([10, 45, 90]),
    method=st.sampled_from(["aad-adp", "aad-adp", "aad-adp-paper"]),
    first=st.sampled_from([{}, {}, {"context": True}, {"max": 1}]),
)
def test_any_signal_gets_verdicts_that_no_batching_changes(channels, window, warmup, method, first):
    rng = np.random.default_rng(0)
    samples = np.array(
        [
            np.concatenate([SHAPES[shape](rng, 60 * window) * size for shape, size in stretches])
            for stretches in channels
        ]
    )
    names = {"a": first, "b": {}, "c": {}}
    sensor = {
        "rate": 100,
        "window": {"length": window},
        "channels": dict(list(names.items())[: len(samples)]),
    }
    machine = profile(
        sensors={"s": sensor},
        warmup=warmup,
        detection={"method": method},
        settle="0s",
        run_down="0s",
    )
    whole, parts = (
        run_flow(blocks(samples, size, rate=100), machine, batch=1) for size in (10**6, 47)
    )
    assert whole.alarm.tolist() == parts.alarm.tolist()
    assert len(whole.alarm) == 180
    told = [[json.loads(to_json(each, "line")) for each in run.events()] for run in (whole, parts)]
    assert told[0] == told[1]
