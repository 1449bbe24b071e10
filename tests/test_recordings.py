"""Files as people save them: the same result as a clean one, or a message that names the cause."""

from datetime import datetime, timedelta

import h5py
import nptdms
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pyuff
import scipy.io
import soundfile

from brinell.connectors.recordings.folders import open_sensor
from brinell.connectors.recordings.formats import source
from brinell.connectors.recordings.hints import Hints
from brinell.connectors.recordings.machines import Flags, open_machine
from brinell.core.errors import InputError
from brinell.core.records import SECOND
from support import recordings

CLEAN = "time,x,y\n0,1.5,7\n0.5,2.25,\n1,-3,9\n"
MARCH_13 = 1_710_340_200 * SECOND


def read(tmp_path, text, **hints):
    (tmp_path / "a.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return played(tmp_path / "a.csv", **hints)


def played(path, **hints):
    recording = open_sensor(path, Hints(**hints))
    return recording, [block for batch in recording.blocks("m", "s") for block in batch]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", ", "),
        "time    x   y\n 0.0  1.5   7\n 0.5  2.25  NaN\n 1.0  -3    9\n",
        CLEAN.replace("\n", "\n\n") + "  \n,,\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("time,x,y", '"Time (s)"," x","y"'),
        CLEAN.replace("time,x,y", "# time,x,y"),
        CLEAN.replace("time,x,y", "TIME,x [g],y (degC)"),
        CLEAN.replace("y\n", "y\ns,g,degC\n"),
        CLEAN.replace("2.25,", "2.25,N/A").replace("-3", "\u22123"),
        CLEAN.replace("-3", "(3)").replace("1.5", '"1.5"'),
        CLEAN.replace("\n1,", "\ntime,x,y\n# second export\n1,"),
        "time_ms,x,y\n0,1.5,7\n500,2.25,\n1000,-3,9\n",
        CLEAN.replace("y\n", "y (°C)\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN + "Total,0.75,16\nAverage,0.25,8\n",
        CLEAN + ",0.75,16\n",
        CLEAN + "Total rows: 3\n",
        CLEAN.replace("2.25,", "2.25,#DIV/0!"),
        CLEAN.replace("7\n", "7 °C\n").replace("9\n", "9 °C\n"),
        "Pump 3, March\n\n" + CLEAN,
        "Pump 3,,\nRate,2,\n,,\n" + CLEAN,
        "index,label,note,time,x,y\n1,0,a,0,1.5,7\n2,1,b,0.5,2.25,\n3,1,c,1,-3,9\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    recording, (block,) = read(tmp_path, text)
    assert (recording.channels, recording.rate) == (["x", "y"], 2)
    np.testing.assert_equal(block.samples, [[1.5, 2.25, -3], [7, np.nan, 9]])


@pytest.mark.parametrize(
    ("text", "hints"),
    [
        ('x,y\n"1,200.5",1\n"1,300",2\n', {}),
        ("x;y\n1.200,5;1\n1.300;2\n", {}),
        ("x;y\n1'200.5;1\n1'300;2\n", {}),
        ("x\ty\n1\u202f200,5\t1\n1 300\t2\n", {}),
        ("x\n1200,5\n1300\n", {}),
        (",x\n0,1200.5\n1,1300\n", {}),
    ],
)
def test_thousands_and_decimals(tmp_path, text, hints):
    recording, (block,) = read(tmp_path, text, rate=1, **hints)
    assert (recording.channels[0], block.samples[0].tolist()) == ("x", [1200.5, 1300])


@pytest.mark.parametrize(("mark", "value"), [(",", 1.2), (".", 1200)])
def test_a_comma_that_could_be_either_is_as_the_flag_says(tmp_path, mark, value):
    _, (block,) = read(tmp_path, "x\ty\n1,200\t1\n1,200\t2\n", rate=1, decimal=mark)
    assert block.samples[0, 0] == value


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%d/%m/%y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%Y %H:%M:%S",
        '"%a, %d %B %Y %H:%M:%S GMT"',
        "%Y-%m-%d,%H:%M:%S",
    ],
)
def test_dates_as_people_spell_them(tmp_path, form):
    times = [datetime(2024, 3, 13, 14, 30) + timedelta(minutes=n) for n in range(5)]
    header = "Date,Time,x\n" if "d,%H" in form else "When,x\n"
    recording, (block,) = read(tmp_path, header + "".join(f"{t:{form}},1\n" for t in times))
    assert recording.dated
    assert block.stamps.tolist() == [MARCH_13 + 60 * n * SECOND for n in range(5)]


def test_a_date_in_doubt_is_settled_by_a_flag_or_by_a_later_row(tmp_path):
    text = "time,x\n12/03/2024 14:30,1\n"
    assert read(tmp_path, text, dates="dmy", rate=1)[1][0].time == MARCH_13 - 86_400 * SECOND
    assert read(tmp_path, text + "13/03/2024 14:30,1\n")[1][0].stamps[1] == MARCH_13


@pytest.mark.parametrize("unit", [SECOND, 10**6, 1000, 1])
def test_a_count_since_1970_in_any_unit(tmp_path, unit):
    rows = "".join(f"{(MARCH_13 + n * SECOND) // unit},1\n" for n in range(3))
    recording, (block,) = read(tmp_path, "timestamp,x\n" + rows)
    assert (recording.dated, recording.rate, block.time) == (True, 1, MARCH_13)


def test_a_time_of_day_goes_on_past_midnight(tmp_path):
    _, (block,) = read(tmp_path, "time,x\n23:59:58,1\n23:59:59,1\n00:00:00,1\n00:00:01,1\n")
    assert np.diff(block.stamps).tolist() == [SECOND] * 3


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "the file is empty"),
        ("time,x\n", {}, "no rows"),
        ("x\n1\n2\n", {}, "give --rate"),
        ("x,x\n1,2\n", {}, "two columns are called 'x'"),
        (CLEAN, {"rate": 100}, "shows 2 Hz, not 100 Hz"),
        (CLEAN, {"channels": ["z"]}, "no column 'z'"),
        (CLEAN + '1.5,"2,5",3\n', {}, "row 5, column 'x': cannot read '2,5'"),
        (CLEAN + "1.5,2 kW,3\n", {}, "row 5, column 'x': '2 kW' has a unit of its own"),
        (CLEAN + "1.5,2\n2,2,2\n", {}, "the row '1.5,2' has 2 cells, not 3"),
        (CLEAN + ",2,3\n" * 6, {}, "many rows have values but no time"),
        ("x\ty\n1,200\t1\n1,300\t2\n", {"rate": 1}, "give --decimal"),
        ("time,x\n01/02/2024 10:00,1\n01/02/2024 10:01,2\n", {}, "--dates dmy or --dates mdy"),
        ("time,x\n5,1\n4,1\n3,1\n2,1\n", {}, "runs backwards"),
        ("time,x\n2024-03-31 02:30,1\n", {"timezone": "Europe/Berlin"}, "Berlin skipped"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_it_and_the_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=r"a\.csv: ") as caught:
        read(tmp_path, text, **options)
    assert message in str(caught.value)


def test_a_file_with_no_names_takes_numbers_or_those_that_are_given(tmp_path):
    text = "".join(f"{n},{n % 3}.5,{n % 4}\n" for n in range(20))
    recording, _ = read(tmp_path, text, rate=1)
    assert (recording.channels, recording.ignored) == (["c2", "c3"], ["c1"])
    recording, (block,) = read(tmp_path, text, rate=1, channels=["x", "y"])
    assert (recording.channels, block.samples[:, 1].tolist()) == (["x", "y"], [1.5, 1])


def test_gaps_repeats_and_backward_steps_are_counted(tmp_path):
    seconds = [*range(10), 9, *range(30, 40), *range(5)]
    rows = "".join(f"2024-03-01T12:00:{second:02}+01:00,1\n" for second in seconds)
    recording, blocks = read(tmp_path, "Timestamp,x\n" + rows)
    assert (recording.dated, recording.rate) == (True, 1)
    assert +recording.oddities == {"gap": 1, "backward step": 1, "repeated time": 1}
    assert blocks[0].time == 1_709_290_800 * SECOND
    assert [(b.samples.size, b.after_gap) for b in blocks] == [(11, False), (10, True), (5, True)]


@pytest.mark.parametrize(("digits", "jitter"), [(2, 0), (9, 0.4)])
def test_a_coarse_or_jittery_clock_is_no_gap(tmp_path, digits, jitter):
    times = (np.arange(5000) + np.random.default_rng(0).uniform(-jitter, jitter, 5000)) / 2560
    recording, blocks = read(tmp_path, "time,x\n" + "".join(f"{t:.{digits}f},0\n" for t in times))
    assert (recording.rate, len(blocks)) == (pytest.approx(2560, rel=1e-3), 1)


def test_whole_numbers_may_turn_into_fractions_late_in_a_file(tmp_path):
    _, blocks = read(tmp_path, "x\n" + "100000\n" * 400_000 + "0.5\n", rate=1)
    assert blocks[-1].samples[0, -1] == 0.5


def test_captures_become_the_window_and_a_jump_between_batches_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BATCH_VALUES", 2 * 6000)
    time = (np.arange(8)[:, None] * 10 + np.arange(1500) / 10_000).ravel()
    pq.write_table(pa.table({"time": time, "x": np.sin(time)}), tmp_path / "a.parquet")
    played = open_machine(tmp_path / "a.parquet", Flags())
    sensor = played.profile.machine.lead_sensor
    assert (sensor.length, sensor.period) == (1500, 10)
    assert [b.after_gap for batch in played.batches() for b in batch] == [False] + [True] * 7


SAMPLES = np.random.default_rng(0).integers(-1000, 1000, (2, 3000)) / 2**15


def write_tdms(path):
    facts = {"wf_increment": 1 / 500, "unit_string": "g"}
    with nptdms.TdmsWriter(path) as writer:
        for part in np.split(SAMPLES, 3, axis=1):
            writer.write_segment(
                [nptdms.ChannelObject("a", n, x, facts) for n, x in zip("xy", part, strict=True)]
            )


def write_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in (["Pump 3"], [], ["When", "x", "y"], ["", "g", "g"]):
        sheet.append(row)
    for n, pair in enumerate(SAMPLES.T.tolist()):
        sheet.append([datetime(2024, 3, 1) + timedelta(milliseconds=2 * n), *pair])
    book.save(path)


def test_a_sheet_is_chosen_by_name_in_any_letter_case(tmp_path):
    write_workbook(tmp_path / "a.xlsx")
    _, (block,) = played(tmp_path / "a.xlsx", sheet="DATA")
    np.testing.assert_allclose(block.samples, SAMPLES)
    with pytest.raises(InputError, match="The sheets are Sheet, Data"):
        played(tmp_path / "a.xlsx", sheet="Other")


def write_hdf5_matlab(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["x"], file["y"], file["Fs"] = SAMPLES[:1], SAMPLES[1:], [[500.0]]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "a.wav": lambda path: soundfile.write(path, SAMPLES.T, 500, "PCM_24"),
    "a.mat": lambda path: scipy.io.savemat(
        path, {"rig": {"x": SAMPLES[0], "y": SAMPLES[1], "sr": 500}}
    ),
    "new.mat": write_hdf5_matlab,
    "a.npz": lambda path: np.savez(path, signal=SAMPLES, fs=500),
    "a.npy": lambda path: np.save(
        path, np.column_stack([np.arange(3000) / 500, *SAMPLES]).astype(">f8")
    ),
    "a.tdms": write_tdms,
    "a.XLSX": write_workbook,
}


def write_labview(path):
    """Two segments, with decimal commas."""
    text = "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t,\nX_Columns\tOne\n"
    text += "***End_of_Header***\t\n"
    for first in (0, 1500):
        text += f"\t\nChannels\t2\t\t\nY_Unit_Label\tg\tg\t\nX0\t{first / 500}\t{first / 500}\t\n"
        text += "Delta_X\t0.002\t0.002\t\n***End_of_Header***\t\t\t\nX_Value\tx\ty\tComment\n"
        pairs = enumerate(SAMPLES.T[first : first + 1500].tolist(), first)
        text += "".join(f"{n / 500}\t{x}\t{y}\n" for n, (x, y) in pairs)
    path.write_text(text.replace(".", ","), newline="\r\n")


def write_universal(path):
    nodes = {"rsp_node": 1, "ref_node": 0, "ref_dir": 0, "ordinate_axis_units_lab": "g"}
    kinds = {
        "abscissa_spec_data_type": 17,
        "ordinate_spec_data_type": 12,
        "orddenom_spec_data_type": 0,
    }
    time = {"x": np.arange(3000) / 500, "abscissa_spacing": 1, "func_type": 1, "binary": 0}
    records = [
        pyuff.prepare_58(data=x, rsp_dir=n, **nodes, **kinds, **time)
        for n, x in enumerate(SAMPLES, 1)
    ]
    pyuff.UFF(str(path)).write_sets(records, mode="overwrite")


def oscilloscope(header, row):
    rows = (row.format(n=n, t=n / 500 - 3, x=x, y=y) for n, (x, y) in enumerate(SAMPLES.T.tolist()))
    return lambda path: path.write_text(header + "\n".join(rows))


INSTRUMENTS = {"a.lvm": write_labview, "a.uff": write_universal}
OSCILLOSCOPES = {
    "rigol.csv": oscilloscope(
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-3e0,2e-3\n", "{n},{x},{y},"
    ),
    "keysight.csv": oscilloscope("x-axis,1,2\nsecond,Volt,Volt\n", "{t:+.6E},{x},{y}"),
    "tektronix.csv": oscilloscope(
        "Model,MSO2024\nSample Interval,2e-3\nLabel,,\nTIME,CH1,CH2\n", "{t:.3e},{x},{y}"
    ),
    "pico.csv": oscilloscope("Time,Channel A,Channel B\n(s),(V),(V)\n\n", "{t:.3f},{x},{y}"),
    "siglent.csv": oscilloscope("Source,CH1,CH2\nSecond,Volt 1,Volt 2\n", "{t:.3f},{x},{y}"),
    "logger.csv": oscilloscope("Sample rate,500\n\nx,y\n", "{x},{y}"),
}


def test_an_oscilloscope_with_its_settings_beside_the_samples(tmp_path):
    settings = ["Record Length,40,", "Sample Interval,2e-3,", "Source,CH2,", "Vertical Units,V,"]
    rows = [f"{first},{n / 500},{n}.5," for n, first in enumerate(settings + [",,"] * 36)]
    recording, (block,) = read(tmp_path, "\n".join(rows))
    assert (recording.channels, recording.units, recording.rate) == (["CH2"], ["V"], 500)
    assert block.samples.tolist() == [[n + 0.5 for n in range(40)]]


@pytest.mark.parametrize("name", WRITERS | INSTRUMENTS | OSCILLOSCOPES)
def test_every_format_gives_its_samples_and_its_rate(tmp_path, monkeypatch, name):
    monkeypatch.setattr(source, "BATCH_VALUES", 2048)
    (WRITERS | INSTRUMENTS | OSCILLOSCOPES)[name](tmp_path / name)
    recording, blocks = played(tmp_path / name)
    assert (recording.rate, recording.rows) == (500, 3000)
    np.testing.assert_allclose(np.concatenate([b.samples for b in blocks], axis=1), SAMPLES, 1e-10)


@pytest.mark.parametrize("name", [*WRITERS, *INSTRUMENTS, "a.parquet", "a.csv"])
def test_a_damaged_file_of_any_format_is_one_message(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(InputError, match=name):
        played(tmp_path / name, rate=1)


def test_no_byte_of_a_damaged_file_reaches_the_terminal(tmp_path):
    (tmp_path / "a.parquet").write_bytes(b"PAR1" + b"\x0f" * 40 + b"\x20\0\0\0PAR1")
    with pytest.raises(InputError, match="thrift") as raised:
        played(tmp_path / "a.parquet", rate=1)
    assert str(raised.value).isprintable()


def test_a_pickle_in_a_numpy_file_is_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}, {}]))
    with pytest.raises(InputError, match="allow_pickle"):
        played(tmp_path / "a.npz", rate=1)


def test_a_folder_of_captures_plays_in_natural_order(tmp_path):
    for number in (10, 2, 1):
        (tmp_path / f"Run {number}.csv").write_text("x\n" + f"{number}.5\n" * 300)
    (tmp_path / "README.txt").write_text("Taken on the pump")
    played = open_machine(tmp_path, Flags(Hints(rate=1000)))
    blocks = [block for batch in played.batches() for block in batch]
    assert played.profile.machine.lead_sensor.length == 300
    assert [(b.samples[0, 0], b.after_gap) for b in blocks] == [
        (1.5, False),
        (2.5, True),
        (10.5, True),
    ]


@pytest.mark.parametrize(
    ("name", "rate", "sensors", "first"),
    [
        ("pronostia-Bearing1_1", None, {25_600: ["c5", "c6"], 10: ["temp"]}, 0.552),
        ("pronostia-Bearing1_4", None, {25_600: ["c5", "c6"]}, 0.065),
        ("ims", 20_480, {20_480: ["c1", "c2", "c3", "c4"]}, -0.049),
        (
            "cwru-105.mat",
            12_000,
            {12_000: [f"X105_{at}_time" for at in ("DE", "FE", "BA")]},
            -0.083,
        ),
        ("itsc-SC_HLT_005.csv", 1000, {1000: ["c1", "c2", "c3"]}, 0.393),
        ("tep-d01_te.dat", 1 / 180, {1 / 180: [f"c{n + 1}" for n in range(52)]}, 0.25),
    ],
)
def test_public_files_as_they_are_downloaded(name, rate, sensors, first):
    played = open_machine(recordings(f"as-published/{name}"), Flags(Hints(rate=rate)))
    machine = played.profile.machine
    assert {each.rate: each.signals for each in machine.sensors.values()} == sensors
    leads = [b for batch in played.batches() for b in batch if b.sensor == machine.lead_name]
    assert leads[0].samples[0, 0] == pytest.approx(first, abs=1e-3)
    assert leads[0].samples.shape[1] >= machine.lead_sensor.length
