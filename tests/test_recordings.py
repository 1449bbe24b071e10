import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from brinell.connectors.recordings import tables
from brinell.connectors.recordings.recording import Recording
from brinell.connectors.recordings.tapes import Flags, open_tape
from brinell.core.errors import InputError
from brinell.core.records import SECOND

CLEAN = "time,x,y\n0,1.5,7\n0.5,2.25,\n1,-3,9\n"


def read(tmp_path, text, **options):
    (tmp_path / "a.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    recording = Recording(tmp_path / "a.csv", **options)
    return recording, [block for batch in recording.blocks("m", "s") for block in batch]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\n\n") + "  \n,,\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("time,x,y", '"Time (s)"," x","y"'),
        "Pump 3, March\n\n" + CLEAN,
        "Pump 3,,\n,,\n" + CLEAN,
        "index,label,note,time,x,y\n1,0,a,0,1.5,7\n2,1,b,0.5,2.25,\n3,1,c,1,-3,9\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    recording, (block,) = read(tmp_path, text)
    assert (recording.channels, recording.rate) == (["x", "y"], 2)
    np.testing.assert_equal(block.samples, [[1.5, 2.25, -3], [7, np.nan, 9]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "the file is empty"),
        ("time,x\n", {}, "no rows"),
        ("1.5,2\n3,4\n", {"rate": 1}, "add a row of column names"),
        ("x\n1\n2\n", {}, "give --rate"),
        ("x,x\n1,2\n", {}, "two columns are called 'x'"),
        (CLEAN, {"rate": 100}, "shows 2 Hz, not 100 Hz"),
        (CLEAN, {"channels": ["z"]}, "no column 'z'"),
        (CLEAN + "1.5,Bad,3\n", {}, "row 5, column 'x': cannot read 'Bad'"),
        ("time,x,y\n0,(1.5),1\n1,2-,1\n", {}, "cannot read '(1.5)'"),
        (CLEAN + "1.5,2\n", {}, "Expected 3 columns, got 2"),
        (CLEAN + ",2,3\n", {}, "a row has values but no time"),
        ("time,x\n01/02/2024 10:00,1\n01/02/2024 10:01,2\n", {}, "ISO 8601"),
        ("time,x\n1700000000000,1\n1700000001000,2\n", {}, "not a time in seconds"),
        ("time,x\n45364.5,1\n45364.5006944,2\n", {}, "a spreadsheet's day numbers"),
        (CLEAN.encode("utf-16"), {}, "Save it as UTF-8"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_it_and_the_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=r"a\.csv: ") as caught:
        read(tmp_path, text, **options)
    assert message in str(caught.value)


def test_one_column_saved_with_its_index(tmp_path):
    recording, (block,) = read(tmp_path, ",x\n0,1.5\n1,2.5\n", rate=1)
    assert (recording.channels, block.samples.tolist()) == (["x"], [[1.5, 2.5]])


def test_timestamps_keep_their_zone_and_a_jump_is_a_gap(tmp_path):
    seconds = [*range(10), *range(30, 40), *range(5)]
    rows = "".join(f"2024-03-01T12:00:{second:02}+01:00,1\n" for second in seconds)
    recording, blocks = read(tmp_path, "Timestamp,x\n" + rows)
    assert (recording.dated, recording.rate, recording.jumps) == (True, 1, 2)
    assert blocks[0].time == 1_709_290_800 * SECOND
    assert [(b.samples.size, b.after_gap) for b in blocks] == [(10, False), (10, True), (5, True)]


def test_a_clock_coarser_than_the_samples_is_no_gap(tmp_path):
    rows = "".join(f"{index / 2560:.2f},0\n" for index in range(5000))
    recording, _ = read(tmp_path, "time,x\n" + rows)
    assert (recording.rate, recording.jumps) == (pytest.approx(2560, rel=1e-3), 0)


def test_whole_numbers_may_turn_into_fractions_late_in_a_file(tmp_path):
    _, blocks = read(tmp_path, "x\n" + "100000\n" * 400_000 + "0.5\n", rate=1)
    assert blocks[-1].samples[0, -1] == 0.5


def test_captures_become_the_window_and_a_jump_between_batches_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_VALUES", 2 * 1500)
    time = (np.arange(8)[:, None] * 10 + np.arange(1500) / 10_000).ravel()
    pq.write_table(pa.table({"time": time, "x": np.sin(time)}), tmp_path / "a.parquet")
    tape = open_tape(tmp_path / "a.parquet", Flags())
    assert tape.profile.machine.lead_sensor.length == 1500
    assert [b.after_gap for batch in tape.batches() for b in batch] == [False] + [True] * 7
