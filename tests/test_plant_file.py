import pytest

from brinell.connectors.model_file import load_line
from brinell.connectors.plant_file import load_plant
from brinell.core.errors import InputError
from brinell.core.settings.plant import Plant
from support import ROOT

PLANT = """
[buses.plc]
host = "127.0.0.1"

[lines.a.machines.pump]

[lines.a.machines.pump.sensors.s]
bus = "plc"
channels.x = { address = 0, unit = "°C" }
"""
SENSOR = "lines.a.machines.pump.sensors.s"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "plant.toml").write_bytes(text.encode(encoding))
    plant = load_plant(tmp_path / "plant.toml")
    load_line(plant, "a")
    return plant


def test_defaults(tmp_path):
    plant = load(tmp_path, PLANT)
    pump = plant.lines["a"].machines["pump"]
    assert (pump.warmup_windows, pump.lead_sensor.length) == (86_400, 1)
    assert plant.state == tmp_path / "brinell-state"


def test_keys_and_choices_in_any_case_but_names_as_they_are(tmp_path):
    plain = PLANT.replace("address = 0", 'address = 0, type = "float32", order = "CDAB"')
    plain = plain.replace("pump]\n", 'pump]\nwarmup = "5min"\n').replace("channels.x", "channels.X")
    odd = plain.replace("float32", "Float32").replace("CDAB", "cdab").replace("5min", "5 MIN")
    found, clean = (
        load(tmp_path, text).lines["a"].machines["pump"]
        for text in (odd.replace("address", "Address").replace("lines.", "LINES."), plain)
    )
    assert (found.sensors, found.warmup_windows, list(found.signals)) == (clean.sensors, 300, ["X"])


def test_as_windows_saves_it(tmp_path):
    assert load(tmp_path, PLANT.replace("\n", "\r\n"), "utf-8-sig") == load(tmp_path, PLANT)
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load(tmp_path, PLANT, "cp1252")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("address", "adress", f"{SENSOR}.channels.x.adress: unknown key. Did you mean address?"),
        ("address = 0, ", "", f"{SENSOR}: channel 'x' needs an address"),
        ("address = 0", "address = 70000", "'70000' is no register number"),
        ("address = 0", 'address = 65535, type = "float32"', "runs past the last register"),
        ("address = 0", 'address = 0, type = "real"', "type: should be 'bit', 'int16'"),
        ('bus = "plc"', 'bus = "pcl"', f"{SENSOR}.bus: add a table [buses.pcl]"),
        ('bus = "plc"', "rate = 0", f"{SENSOR}.rate: should be greater"),
        ('bus = "plc"', "window = 256", f"{SENSOR}.window: expected a table"),
        ('bus = "plc"', "window.length = 99999999", "should be less than or equal to 4194304"),
        ('bus = "plc"', 'wavelet = "morl"', "not a discrete wavelet"),
        ('bus = "plc"', "ring = { counter = 0, samples = 64 }", "give rate"),
        ('bus = "plc"', "ring = { countr = 0, samples = 64 }", "Did you mean counter?"),
        ("address = 0", "address = 0, Address = 1", "Address: unknown key"),
        ("pump]\n", "pump]\nrpm = 0", "pump.rpm: expected a speed above 0"),
        ("pump]\n", 'pump]\nwarmup = "a day"', "pump.warmup: expected a duration such as"),
        ("pump]\n", 'pump]\nrunning.channel = "y"', "running names 'y', but the channels are x"),
        ("pump]\n", 'pump]\ndetection.features = ["rms"]', "no feature 'rms'"),
        ("pump]\n", 'pump]\nmodel = "none.model"', "none.model: No such file"),
        (
            "pump]\n",
            'pump]\ndetection.method = "svn"',
            "pump.detection.method: no detector is 'svn'",
        ),
        ("[buses", '[webhook]\nurl = "http://a"\nkinds = ["x"]\n[buses', "no event is 'x'"),
        ("lines.a", 'lines."a b"', "use letters, digits, - and _"),
        (
            "[buses",
            '[kafka]\nbootstrap = "broker"\n[buses',
            'kafka.bootstrap: expected "host:port"',
        ),
        ('host = "127.0.0.1"', "", "buses.plc: give either host"),
        ("[buses.plc]", "[buses.plc", "not valid TOML"),
    ],
)
def test_an_error_names_the_key_and_the_fix(tmp_path, old, new, message):
    with pytest.raises(InputError) as caught:
        load(tmp_path, PLANT.replace(old, new))
    assert message in str(caught.value)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.name)
def test_the_examples_load(path):
    plant = load_plant(path)
    assert all(load_line(plant, line) for line in plant.lines)


def test_the_spool_of_one_box_holds_several_default_snapshot_intervals():
    def interval(machines, rate, **tables):
        machine = {"sensors": {"s": {"rate": rate, "channels": {"x": {}, "y": {}}}}}
        lines = {"a": {"machines": {f"m{n}": machine for n in range(machines)}}}
        return Plant.model_validate({"lines": lines} | tables).snapshot_interval("a")

    assert interval(200, 1) == interval(20, 25_600, kafka={"bootstrap": "localhost:9092"}) == 600
    assert 10 < interval(20, 25_600) < 2048 * 2**20 / (20 * 25_600 * 2 * 8) / 4
    assert interval(8000, 1, kafka={"bootstrap": "localhost:9092"}) == 1000
    assert interval(20, 25_600, snapshot_seconds=7) == 7
