"""The package as others get it: from a wheel or a git URL, and run outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numpy as np
import pytest

from brinell.models.numerics import kernel_cache
from processes import brinell, free_port, metric, wait_for
from support import ROOT, program


@pytest.fixture
def source(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "__pycache__", "*.egg-info", "brinell-state")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


def wheel(source):
    subprocess.run([sys.executable, "-m", "build", "--wheel", source], check=True)
    (built,) = source.glob("dist/*.whl")
    tops = {name.split("/")[0] for name in zipfile.ZipFile(built).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"brinell"}
    return built


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message", "Test"]):
        subprocess.run([program("git"), *command], cwd=source, check=True, capture_output=True)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_replay_and_demo_work_once_installed(package, source, start, tmp_path, monkeypatch):
    if package is git_url:  # Compiling from nothing once is enough.
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(kernel_cache.folders()[0].parent))
    environment = tmp_path / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    subprocess.run([*pip, "install", "--no-deps", package(source)], check=True)
    shutil.rmtree(source)
    # Borrow the dependencies. A plain path does not bring the editable install along.
    (site,) = environment.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    command = environment / "bin/brinell"
    where = [environment / "bin/python", "-c", "import brinell.cli; print(brinell.cli.__file__)"]
    assert Path(subprocess.check_output(where, text=True, cwd=tmp_path)).is_relative_to(site)

    values = np.random.default_rng(0).standard_normal(500) + 20 * (np.arange(500) > 400)
    np.savetxt(tmp_path / "a.csv", values, header="x", comments="")
    done = brinell("replay", "a.csv", "--rate", 1, "--out", "out", command=command, cwd=tmp_path)
    assert "a: 1 incident" in done.stdout

    port = free_port()
    demo = start(command, "demo", "--port", port)
    demo.says("Monitoring line demo", 200)
    wait_for(lambda: metric(port, "brinell_alarm", machine="pump"), "the pump's alarm")
    assert metric(port, "brinell_events_total", kind="incident_opened") == 1
    demo.stops_cleanly()


@pytest.mark.parametrize(
    "script",
    [
        "from brinell.cli.main import app; app(['--help'], standalone_mode=False)",
        "import brinell.runtime.gateway, brinell.connectors.simulator.servers",
    ],
)
def test_help_and_the_gateway_import_no_torch(script):
    check = f"{script}; import sys; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
