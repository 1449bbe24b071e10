"""What is under deploy/, checked by each tool's own validator: `make check-deploy`."""

import json
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from plants import modelled, ports_of, write_plant
from processes import BRINELL, brinell, fetch, free_port, metric, post, wait_for
from support import ROOT, program

DEPLOY = ROOT / "deploy"


def run(name, *arguments, **options):
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_rules_and_dashboards_are_those_that_the_code_writes(tmp_path):
    subprocess.run([sys.executable, DEPLOY / "generate.py", tmp_path], check=True)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) == 5
    for path in written:
        assert path.read_text() == (DEPLOY / path.relative_to(tmp_path)).read_text()


def test_the_alert_rules():
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    run("promtool", "check", "config", "--syntax-only", DEPLOY / "compose/prometheus.yml")
    run("promtool", "test", "rules", DEPLOY / "prometheus/rules_test.yml")


def test_alertmanager_routes_and_holds_back(start):
    config, port = DEPLOY / "alertmanager/alertmanager.yml", free_port()
    run("amtool", "check-config", config)
    addresses = f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="
    server = program("prometheus-alertmanager", "alertmanager")
    start(server, f"--config.file={config}", "--storage.path=data", *addresses)
    fates = {
        ("MachineAlarm", "pump", "warning"): ("reliability", "active"),
        ("MachineAlarm", "fan", "warning"): ("reliability", "suppressed"),
        ("WearCritical", "fan", "critical"): ("reliability", "active"),
        ("MachineAcknowledged", "fan", "none"): ("nobody", "active"),
        ("WearCritical", "belt", "critical"): ("reliability", "suppressed"),
        ("MachineShelved", "belt", "none"): ("nobody", "active"),
        ("MachineSilent", "pump", "warning"): ("platform", "suppressed"),
        ("BrokerAway", "", "warning"): ("platform", "active"),
    }
    keys = "alertname", "machine", "severity"
    alerts = [{"labels": {"line": "a", **dict(zip(keys, each, strict=True))}} for each in fates]
    wait_for(lambda: post(port, "/api/v2/alerts", alerts).is_success, "Alertmanager")

    def found():
        return {
            tuple(each["labels"].get(key, "") for key in keys): (
                each["receivers"][0]["name"],
                each["status"]["state"],
            )
            for each in json.loads(fetch(port, "/api/v2/alerts"))
        }

    wait_for(lambda: found() == fates, "each alert's fate", 10)


def test_compose_is_valid_on_loopback_and_has_no_default_secret():
    compose = ["-f", DEPLOY / "compose/compose.yml", "config"]
    secrets = {"BRINELL_TOKEN": "t" * 16, "GRAFANA_PASSWORD": "p"}
    services = yaml.safe_load(run("docker-compose", *compose, env=os.environ | secrets))["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }
    mounts = [mount for each in services.values() for mount in each["volumes"]]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
    for name in secrets:
        with pytest.raises(AssertionError, match=name):
            run("docker-compose", *compose, env=os.environ | secrets | {name: ""})


@pytest.mark.parametrize(
    "plant",
    [DEPLOY / "compose/plant.toml", *(ROOT / "examples").glob("*.toml")],
    ids=lambda path: path.name,
)
def test_the_plant_files_that_ship_are_valid(plant):
    assert "is valid" in brinell("check", plant, check=True).stdout


def test_the_chart_makes_a_valid_statefulset_for_each_line(tmp_path):
    lines = [{"name": "Packing_1", "replicas": 2}, {"name": "utilities"}]
    values = {"image": "brinell:test", "secret": "s", "lines": lines}
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    chart = [
        DEPLOY / "helm/brinell",
        "-f",
        tmp_path / "values.yaml",
        "--set-file",
        f"plant={DEPLOY}/compose/plant.toml",
    ]
    run("helm", "lint", "--strict", *chart)

    def render(*options):
        text = run("helm", "template", "plant", *chart, *options)
        return {(e["kind"], e["metadata"]["name"]): e for e in yaml.safe_load_all(text) if e}

    # Without the Prometheus Operator, only what Kubernetes itself knows.
    plain, by_name = render(), render("--api-versions=monitoring.coreos.com/v1")
    built_in, rules = list(plain.values()), (DEPLOY / "prometheus/rules.yml").read_text()
    assert not any("coreos" in each["apiVersion"] for each in built_in)
    assert plain["ConfigMap", "plant-rules"]["data"]["rules.yml"] == rules
    assert by_name["PrometheusRule", "plant"]["spec"] == yaml.safe_load(rules)
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(built_in))
    validate = [
        Path(sys.executable).parent / "kubernetes-validate",
        "--strict",
        tmp_path / "all.yaml",
    ]
    assert subprocess.run(validate).returncode == 0
    (tmp_path / "all.yaml").write_text(
        yaml.safe_dump_all(built_in).replace("livenessProbe", "liveProbe")
    )
    assert subprocess.run(validate).returncode != 0

    def cluster_port(made):
        return made["NetworkPolicy", "plant-packing-1"]["spec"]["ingress"][1]["ports"][0]["port"]

    port = cluster_port(by_name)
    assert port == cluster_port(plain) != cluster_port(render("--set=image=brinell:next"))
    assert (
        by_name["ConfigMap", "plant-plant"]["data"]["plant.toml"]
        == (DEPLOY / "compose/plant.toml").read_text()
    )
    packing = by_name["StatefulSet", "plant-packing-1"]["spec"]
    peers = ",".join(f"plant-packing-1-{n}.plant-packing-1-peers:{port}" for n in range(2))
    assert {"--line=Packing_1", f"--cluster={peers}"} < set(
        packing["template"]["spec"]["containers"][0]["args"]
    )
    assert (packing["replicas"], by_name["StatefulSet", "plant-utilities"]["spec"]["replicas"]) == (
        2,
        1,
    )
    wanted = by_name["ServiceMonitor", "plant"]["spec"]["selector"]["matchLabels"]
    assert wanted.items() <= by_name["Service", "plant-utilities"]["metadata"]["labels"].items()


def test_the_systemd_unit(tmp_path):
    unit = (DEPLOY / "systemd/brinell-gateway.service").read_text()
    (tmp_path / "gateway.service").write_text(unit.replace("/opt/brinell/bin/brinell", BRINELL))
    done = subprocess.run(
        [program("systemd-analyze"), "verify", tmp_path / "gateway.service"], capture_output=True
    )
    assert (done.returncode, b"gateway.service" in done.stderr) == (0, False), done.stderr


@pytest.mark.parametrize(("answers", "uptime", "asked"), [("no yes", 9, 2), ("no", 180, 1)])
def test_the_unit_waits_for_the_clock_but_not_for_ever(tmp_path, answers, uptime, asked):
    unit = (DEPLOY / "systemd/brinell-gateway.service").read_text()
    waiting = re.search(r"ExecStartPre=\+/bin/sh -c '(.*)'", unit)[1].replace("$$", "$")
    (tmp_path / "uptime").write_text(f"{uptime}.5 0")
    clock = f"timedatectl() {{ echo >>asked; echo {answers} | cut -d' ' -f$(wc -l <asked); }}; "
    run("sh", "-c", clock + waiting.replace("/proc/", ""), cwd=tmp_path, timeout=30)
    assert len((tmp_path / "asked").read_text()) == asked


def test_graphs_show_their_legends_and_links_are_in_sight():
    for path in (DEPLOY / "grafana/dashboards").glob("*.json"):
        graphs = [p for p in json.loads(path.read_text())["panels"] if p["type"] == "timeseries"]
        assert all(graph["options"]["legend"]["showLegend"] for graph in graphs)
        assert "inControlsMenu" not in path.read_text()


def as_grafana_would(query, machine):
    escaped = re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", machine)
    variables = {"$line": "demo", "${machine:regex}": escaped, "$__rate_interval": "10s"}
    return re.sub(r"\$\w+|\$\{.*?\}", lambda found: variables[found[0]], query)


def test_any_name_of_a_machine_stays_text_in_a_query(tmp_path):
    name = """6" pump (O'Neil's) A\\B.*"""
    panels = json.loads((DEPLOY / "grafana/dashboards/machine.json").read_text())["panels"]
    query = next(each for each in panels if each["title"] == "Data age")["targets"][0]["expr"]
    own, other = (f'{{line="demo", machine={json.dumps(each)}}}' for each in (name, name[:-2]))
    series = [{"series": f"brinell_data_age_seconds{each}", "values": "7"} for each in (own, other)]
    case = {"expr": as_grafana_would(query, name), "exp_samples": [{"labels": own, "value": 7}]}
    tests = [{"interval": "1m", "input_series": series, "promql_expr_test": [case]}]
    (tmp_path / "test.yml").write_text(json.dumps({"tests": tests}))
    run("promtool", "test", "rules", tmp_path / "test.yml")


def test_the_demo_runs_through_a_broker(kafka, start):
    port = free_port()
    demo = start(BRINELL, "demo", "--port", port, "--kafka", kafka["bootstrap"])
    demo.says("Publishing")
    wait_for(lambda: metric(port, "brinell_windows_total"), "windows")
    demo.stops_cleanly()


def test_every_panel_has_a_unit_and_data_from_a_failing_pump(kafka, start, tmp_path):
    # A remaining life shows only while the fault grows. If the scrapes miss that, it comes again.
    fault = {"fault_at": "7s", "fault_growth": "6s", "fault_lasts": "12s", "fault_every": "24s"}
    pump = modelled(fault="outer", **fault) | {"rpm": 1480}
    pump["bearings"] = {"drive_end": {"count": 9, "ball": 7.94, "pitch": 39.04}}
    # An ISO zone takes long windows, and a quick warm-up takes many.
    pump["sensors"]["vibration"]["window"] = {"length": 2048, "step": 512}
    plant = write_plant(tmp_path, {"demo": {"machines": {"pump": pump}}}, kafka=kafka)
    (port, gateway_port), web = ports_of(plant, "demo"), free_port()
    targets = [f"127.0.0.1:{each}" for each in (port, gateway_port)]
    scrape = {"job_name": "brinell", "static_configs": [{"targets": targets}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    start(program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
          f"--web.listen-address=127.0.0.1:{web}")  # fmt: skip
    monitor, gateway = (start(BRINELL, role, plant) for role in ("run", "gateway"))
    gateway.says("Publishing")
    wait_for(lambda: metric(port, "brinell_watching"), "the monitor")
    wait_for(lambda: '"health":"up"' in fetch(web, "/api/v1/targets?state=active"), "a scrape")
    start(BRINELL, "simulate", plant)
    monitor.says("Wear is critical", 120)
    assert metric(port, "brinell_events_total", kind="warmup_done") == 1
    assert metric(port, "brinell_incidents_total") == 1
    incident = re.search(r"incident_opened (\w+)", monitor.output)[1]
    naming = "pump", "Outer race", "--fault", "--incident", incident
    brinell("label", *naming, "--plant", plant, check=True)
    wait_for(lambda: metric(port, "brinell_label_info"), "the name")
    run("promtool", "check", "metrics", input=fetch(port, "/metrics"))

    began, asked = int(time.time()) - 60, 0

    def has_data(query):
        asking = {"start": began, "end": int(time.time()), "step": 1, "query": query}
        found = json.loads(fetch(web, f"/api/v1/query_range?{urlencode(asking)}"))["data"]
        return any(value != "NaN" for each in found["result"] for _, value in each["values"])

    for path in (DEPLOY / "grafana/dashboards").glob("*.json"):
        dashboard = json.loads(path.read_text())
        queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        queries += [
            "group by ({1}) ({0})".format(
                *re.fullmatch(r"label_values\((.*), (\w+)\)", each["query"]).groups()
            )
            for each in dashboard["templating"]["list"]
            if each["type"] == "query"
        ]
        assert all(panel["fieldConfig"]["defaults"]["unit"] for panel in dashboard["panels"])
        for query in queries:
            wait_for(partial(has_data, as_grafana_would(query, "pump")), query, 90)
            asked += 1
    assert asked > 40
    monitor.stops_cleanly()
