import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from brinell.models.scoring import Labelled, score
from processes import brinell


def labelled(labels, alarm, conditions=None):
    labels, alarm = np.array(list(map(int, labels))), np.array([each == "!" for each in alarm])
    return Labelled(2.0 * np.arange(len(alarm)), labels, alarm, np.array(conditions or labels))


def test_one_hit_does_not_excuse_the_rest_of_a_fault():
    found = score([labelled("0011110022", "!...!.....", [7, 7, 3, 3, 3, 3, 7, 7, 5, 5])])
    assert (found.f1, found.false_alarm_rate, found.missed_alarm_rate) == (2 / 8, 1 / 4, 5 / 6)
    assert (found.false_alarms, found.faults, found.faults_caught) == (1, 2, 1)
    assert (found.delay_windows, found.delay_seconds, found.condition_agreement) == (2, 4, 1)


def test_faults_do_not_run_on_from_one_machine_to_the_next():
    found = score([labelled("01", ".!"), labelled("10", "..")])
    assert (found.faults, found.faults_caught) == (2, 1)


def test_what_cannot_be_known_is_none():
    found = score([labelled("000", "...")])
    assert (found.f1, found.missed_alarm_rate, found.condition_agreement) == (None, None, None)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A fault from 300 s to 400 s, in one recording with timestamps and one with no time."""
    folder, faulty = tmp_path_factory.mktemp("evaluate"), np.arange(500) // 100 == 3
    values = np.random.default_rng(0).standard_normal(500) + 30 * faulty
    rows = [f"{value},{label:.1f}" for value, label in zip(values, faulty, strict=True)]
    stamps = np.datetime64("2024-03-01T00:00:00") + np.arange(500, dtype="m8[s]")
    (folder / "plain.csv").write_text("x,anomaly\n" + "\n".join(rows))
    (folder / "dated.csv").write_text(
        "time,x,Label\n" + "\n".join(map("{},{}".format, stamps, rows))
    )
    for name in ("plain", "dated"):
        brinell("replay", f"{name}.csv", "--rate", 1, "--out", name, cwd=folder, check=True)
    return folder


@pytest.mark.parametrize(
    ("name", "intervals"),
    [
        ("plain", None),
        ("dated", None),
        ("plain", "start,end\n300,400\n"),
        ("dated", "Machine;Start;End;Label\ndated;2024-03-01 00:05:00;2024-03-01 00:06:40;leak\n"),
    ],
)
def test_a_column_and_intervals_give_the_same_score(run, tmp_path, name, intervals):
    labels = run / f"{name}.csv"
    if intervals:
        (labels := tmp_path / "labels.csv").write_text(intervals)
    found = json.loads(brinell("evaluate", run / name, labels, "--json", check=True).stdout)
    assert (found["windows"], found["delay_seconds"]) == (400, 2)
    alarm = pq.read_table(run / name / "windows.parquet")["alarm"].to_numpy()
    assert found["missed_alarm_rate"] == (~alarm[300:400]).mean()
    assert found["false_alarm_rate"] == alarm[400:].sum() / 300 > 0


def test_the_table(run):
    row = brinell("evaluate", run / "plain", run / "plain.csv").stdout.splitlines()[1].split()
    assert (row[:2], row[4:8]) == (["plain", "400"], ["2.0%", "1/1", "2.0", "s"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end\n300,400\n", "same clock"),
        ("start,end\n400,300\n", "ends no later than it starts"),
        ("machine,start,end\npump,1,2\n", "no machine 'pump'"),
        ("machine,start,end\ndated,1,2\n,3,4\n", "no value for 'machine'"),
        ("start,end,label\n1,2,\n", "no value for 'label'"),
        ("x,y\n1,2\n", "give --column"),
    ],
)
def test_labels_that_cannot_apply_are_refused(run, tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    done = brinell("evaluate", run / "dated", tmp_path / "labels.csv")
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr
