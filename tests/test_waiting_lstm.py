"""An edit during trouble restarts the LSTM, which must not learn that trouble's rhythm."""

import numpy as np
import pytest
from bytewax.recovery import init_db_dir
from bytewax.testing import TestingSource

from support import WINDOW, blocks, during, hum, profile, run_flow, whine


@pytest.mark.parametrize("size", [7 * WINDOW, 200 * WINDOW])
def test_it_learns_only_once_the_trouble_has_passed(tmp_path, size):
    samples = hum(1000)
    for window in range(150, 600):
        whine(samples, during(window, window + 1), 6, (333, 90)[window % 2])
    sent = blocks(samples, size)
    edited = 200 * WINDOW // size
    sent.insert(edited, TestingSource.EOF())
    init_db_dir(tmp_path, 1)
    before = run_flow(sent, profile(lstm={}), recovery=tmp_path, batch=1)
    assert before.kinds()[0] == "incident_opened"

    after = profile(lstm={"handover": 0}, detection={"method": "knn"})
    run = run_flow(sent, after, recovery=tmp_path, batch=1)
    assert run.kinds() == ["learning_restarted", "incident_resolved"]
    warming = run.column(lambda each: each.warmup < 1)
    forecast = run.column(lambda each: np.full(len(each.rows), each.forecast is not None))
    assert forecast.any()
    np.testing.assert_array_equal(forecast, ~warming)
