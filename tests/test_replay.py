"""brinell replay, train and the report, as a user runs them."""

import json
import os
import resource
import subprocess
import sys

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import tomli_w
from playwright.sync_api import sync_playwright

from processes import BRINELL, brinell, wait_for
from support import during, hum, program, recordings, waveform, whine

HOSTILE = "<img src=x onerror=alert(1)>"


def save(path, samples, names=("x", "y"), **more):
    table = pa.table(dict(zip(names, samples, strict=True)) | more)
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pq.write_table)(table, path)
    return path


def results(folder):
    events = [json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()]
    return pq.read_table(folder / "windows.parquet"), events


def of(table, machine):
    return table.filter(pa.array(np.array(table["machine"]) == machine))


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder, faulty = tmp_path_factory.mktemp("replay"), whine(hum(400), during(250, 350))
    (folder / "broken.parquet").write_text("not Parquet")
    files = [
        folder / "broken.parquet",
        save(folder / "a.csv", faulty),
        save(folder / "b.parquet", faulty),
        save(folder / f"{HOSTILE}.parquet", hum(7000), (HOSTILE, "</script>")),
    ]
    return folder / "out", brinell("replay", *files, "--rate", 1000, "--out", folder / "out")


def test_a_bad_file_is_named_and_the_others_carry_on(replayed):
    _, done = replayed
    assert done.returncode == 1
    assert [line.split(": ")[1][-14:] for line in done.stderr.splitlines()] == ["broken.parquet"]
    assert "a: 1 incident" in done.stdout
    assert "400 windows of 256 samples, 80 of them warm-up" in done.stdout


def test_the_output_files(replayed):
    folder, _ = replayed
    table, events = results(folder)
    a, b = of(table, "a"), of(table, "b")
    assert a.drop_columns("machine").equals(b.drop_columns("machine"))
    for name in ("condition", "alarm", "sensor_fault", "x_rms", "x_crest_factor", "y_rwe_a5"):
        assert a[name].null_count == 0
    assert a["time"].to_pylist() == pytest.approx(np.arange(400) * 0.256)
    assert np.flatnonzero(a["alarm"])[[0, -1]].tolist() == [252, 353]
    assert a["x_rwe_d1_predicted"].null_count == 100
    assert np.mean(a["x_rwe_d1_flag"][260:340]) > 0.9
    opened = [each for each in events if each["kind"] == "incident_opened"]
    assert [each["machine"] for each in opened] == ["a", "b"]
    assert len({each["id"] for each in events}) == len(events)
    evidence = pq.read_table(folder / "evidence" / f"{opened[0]['id']}.parquet")
    assert np.sqrt(np.mean(np.square(evidence["x"]))) == pytest.approx(a["x_rms"][252].as_py())


def test_results_are_not_overwritten_unasked(replayed):
    folder, _ = replayed
    before = (folder / "events.jsonl").read_bytes()
    done = brinell("replay", folder.parent / "a.csv", "--rate", 1000, "--out", folder)
    assert (done.returncode, "--force" in done.stderr) == (1, True)
    assert (folder / "events.jsonl").read_bytes() == before


def test_the_report_draws_offline_and_names_stay_text(replayed):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        page, trouble = browser.new_page(offline=True), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog.message))
        page.on("requestfailed", lambda request: trouble.append(request.url))
        page.goto((replayed[0] / "report.html").as_uri())
        first, last = page.locator(".machine").first, page.locator(".machine").last
        first.locator(".legend3text").first.wait_for()
        legend = set(first.locator("svg text").all_text_contents())
        assert {"Condition 0", "Condition 1", "Alarm", "Detector", "Limit", "Predicted"} <= legend
        assert "Outside normal running" in first.inner_text()
        last.scroll_into_view_if_needed()
        last.locator(".ytitle", has_text="<img src=x").wait_for()
        last.locator("select").select_option(index=1)
        last.locator(".ytitle", has_text="</script> RMS").wait_for()
        assert (trouble, page.locator("img").count()) == ([], 0)


def test_a_recording_shorter_than_its_warmup_says_so(tmp_path):
    path = save(tmp_path / "a.csv", hum(20))
    done = brinell("replay", path, "--rate", 1000, "--warmup", 50, "--out", tmp_path)
    assert "not judged: it ends within the warm-up, after 20 windows" in done.stdout


def test_sensors_at_two_rates_come_from_a_folder(tmp_path):
    sensors = {
        "s": waveform(),
        "slow": {"rate": 200, "window": {"length": 1}, "channels": {"t": {}}},
    }
    plant = {
        "lines": {"a": {"machines": {"pump": {"sensors": sensors, "lstm": {"enabled": False}}}}}
    }
    (tmp_path / "plant.toml").write_text(tomli_w.dumps(plant))
    (tmp_path / "pump").mkdir()
    save(tmp_path / "pump/s.parquet", hum(1000))
    save(tmp_path / "pump/slow.csv", [np.arange(60_000)], ["t"])
    brinell("replay", "pump", "--plant", "plant.toml", "--out", "out", cwd=tmp_path, check=True)
    latest = (np.arange(1, 1001) * 256 - 1) // 5
    assert results(tmp_path / "out")[0]["t_value"].to_pylist() == latest.tolist()


@pytest.mark.parametrize("method", ["aad-adp", "aad-adp-paper"])
def test_a_trained_model_judges_from_the_first_window(tmp_path, method):
    machine = {"sensors": {"s": waveform()}, "detection": {"method": method}, "model": "m.model"}
    (tmp_path / "plant.toml").write_text(
        tomli_w.dumps({"lines": {"a": {"machines": {"m": machine}}}})
    )
    healthy = [save(tmp_path / f"{seed}.parquet", hum(100, seed)) for seed in (1, 2)]
    faulty = save(tmp_path / "faulty.parquet", whine(hum(30), during(0, 30), size=2))
    options = {"cwd": tmp_path, "check": True}
    done = brinell(
        "train", *healthy, "--plant", "plant.toml", "--epochs", 5, "--out", "m.model", **options
    )
    assert "from 200 windows" in done.stdout
    assert '"validation":[' in (tmp_path / "m.loss.html").read_text()

    brinell("replay", faulty, "--plant", "plant.toml", "--out", "out", **options)
    table, _ = results(tmp_path / "out")
    assert not np.any(table["warmup"])
    assert np.any(table["alarm"][:6])
    assert np.min(table["lstm_score"][4:]) > 1

    flags = "--model", tmp_path / "m.model", "--out", tmp_path / "other"
    assert "trained on x, y at 1000 Hz" in brinell("replay", faulty, "--rate", 500, *flags).stderr
    (tmp_path / "m.model").write_bytes((tmp_path / "m.model").read_bytes()[:-4] + b"oops")
    assert "damaged" in brinell("replay", faulty, "--rate", 1000, *flags).stderr


def test_memory_does_not_grow_with_the_recording(tmp_path):
    script = (
        "import atexit, resource; from brinell.cli.main import main;"
        "atexit.register(lambda: print(resource.getrusage(0).ru_maxrss)); main()"
    )
    chunk, peaks = pa.table(dict(zip("xy", hum(4000).astype("f4"), strict=True))), []
    for chunks in (12, 48):
        with pq.ParquetWriter(tmp_path / "a.parquet", chunk.schema, use_dictionary=False) as writer:
            for _ in range(chunks):
                writer.write_table(chunk)
        flags = ["--rate", "1000", "--window", "2048", "--warmup", "100", "--out", "out", "--force"]
        command = [sys.executable, "-c", script, "replay", "a.parquet", *flags]
        peaks.append(int(subprocess.check_output(command, cwd=tmp_path).split()[-1]))
    assert peaks[1] < 1.2 * peaks[0]


def test_a_whole_pronostia_bearing(tmp_path):
    brinell(
        "replay",
        recordings("pronostia/Bearing1_1_vibration.parquet"),
        "--out",
        tmp_path,
        check=True,
    )
    table, _ = results(tmp_path)
    assert table["time"].to_pylist() == pytest.approx(np.arange(2803) * 10)
    assert np.all(table["alarm"][-100:])


def test_a_skab_file_as_published(tmp_path):
    done = brinell("replay", recordings("skab/valve1/5.csv"), "--out", tmp_path, check=True)
    assert "Left out: anomaly, changepoint" in done.stdout
    opened = next(each for each in results(tmp_path)[1] if each["kind"] == "incident_opened")
    assert opened["time"].startswith("2020-03-09T")


def test_a_full_disk_is_one_message_and_leaves_no_half_result(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    path = save(tmp_path / "a.parquet", np.random.default_rng(0).standard_normal((2, 500_000)))
    done = brinell("replay", path, "--rate", 1, "--out", tmp_path / "out", preexec_fn=limit)
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert "File too large" in message
    assert not list((tmp_path / "out").glob("*.*"))


def on_cores(count):
    own = sorted(os.sched_getaffinity(0))
    if len(own) < count:
        pytest.skip(f"it takes {count} cores")
    return {"preexec_fn": lambda: os.sched_setaffinity(0, own[:count])}


def test_two_cores_write_the_very_same_files_as_one(tmp_path):
    """The first machine takes longest, so the others finish out of turn. One ends in nonsense."""
    files = [
        save(tmp_path / f"m{n}.csv", whine(hum(windows, n), during(150, 180)))
        for n, windows in enumerate([900, 200, 300, 200])
    ]
    files[2].write_text(files[2].read_text() + "1,2,3,4\n5,6\n")
    said = []
    for cores in (1, 2):
        flags = "--rate", 1000, "--warmup", 100, "--out", "out"
        (folder := tmp_path / str(cores)).mkdir()
        done = brinell("replay", *files, *flags, cwd=folder, **on_cores(cores))
        written = {p.name: p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        said.append((done.returncode, done.stdout, done.stderr.splitlines()[-1], written))
    assert said[0] == said[1]
    assert "m2.csv" in said[0][2]
    assert "m3: 1 incident" in said[0][1]


def test_a_worker_that_is_killed_is_one_message_and_leaves_no_half_result(tmp_path, start):
    on_cores(2)
    files = [save(tmp_path / f"m{n}.parquet", hum(2000, n)) for n in range(2)]
    flags = "--rate", 1, "--out", tmp_path / "out"
    replay = start(BRINELL, "replay", *files, *flags)
    parent = psutil.Process(replay.popen.pid)
    forked = wait_for(lambda: [c for c in parent.children() if "replay" in c.cmdline()], "workers")
    forked[0].kill()
    assert replay.popen.wait(60) == 1
    assert "a worker process was killed" in replay.output
    assert not list((tmp_path / "out").iterdir())
    assert not any(each.is_running() for each in forked)


def test_an_undated_file_leaves_the_others_their_dates(tmp_path):
    samples = whine(hum(200), during(150, 180))
    times = np.datetime64("2025-03-01", "ms") + np.arange(samples.shape[1], dtype="m8[ms]")
    files = (
        save(tmp_path / "dated.parquet", samples, time=times),
        save(tmp_path / "bare.parquet", samples),
    )
    (log := tmp_path / "log.csv").write_text(
        "machine,time,what\ndated,2025-03-01 00:00:45,Failed\n"
    )
    flags = "--rate", 1000, "--warmup", 100, "--log", log, "--out", tmp_path / "out"
    done = brinell("replay", *files, *flags)
    assert "Warned of 1 of 1" in done.stdout, done.stderr
    table, events = results(tmp_path / "out")
    firsts = [of(table, name)["time"][0].as_py().isoformat()[:19] for name in ("dated", "bare")]
    assert firsts == ["2025-03-01T00:00:00", "1970-01-01T00:00:00"]
    opened = {e["machine"]: e["time"] for e in events if e["kind"] == "incident_opened"}
    assert opened["dated"].startswith(f"2025-03-01T00:00:{int(opened['bare'])}")
