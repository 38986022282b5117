"""The Compose file, the alerts and the dashboard. Grafana itself is not run."""

import contextlib
import json
import math
import re
import shutil
import subprocess
import time
import urllib.parse
from pathlib import Path

import pytest
import yaml
from deployed import DEPLOY, connect, needs, run
from support import eventually, fetch

from jagfeed import Field

ALERTS = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yml").read_text())["groups"][0]["rules"]
ALERT_TESTS = Path(__file__).with_name("alerts_test.yml")


def test_promtool_passes_the_configuration_and_every_alerts_test():
    run("promtool", "check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    run("promtool", "test", "rules", ALERT_TESTS)
    groups = yaml.safe_load(ALERT_TESTS.read_text())["tests"]
    cases = [case for group in groups for case in group["alert_rule_test"]]
    tested = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert tested == {(rule["alert"], fires) for rule in ALERTS for fires in (False, True)}


@pytest.fixture
def compose(tmp_path, secrets):
    """As Compose itself reads it, from a copy that has the secrets."""
    folder = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets"))
    shutil.copytree(secrets, folder / "secrets")
    return json.loads(run("docker-compose", "config", "--format=json", cwd=folder))


@needs("docker-compose")
def test_compose_mounts_what_exists_and_publishes_only_on_loopback(compose):
    services = compose["services"].values()
    assert {port["host_ip"] for service in services for port in service["ports"]} == {"127.0.0.1"}
    bound = [v["source"] for service in services for v in service["volumes"] if v["type"] == "bind"]
    files = [secret["file"] for secret in compose["secrets"].values()]
    assert [path for path in bound + files if not Path(path).exists()] == []


def query(expression):
    """The values that are numbers."""
    arguments = urllib.parse.urlencode({"query": expression})
    results = json.loads(fetch(f"127.0.0.1:9090/api/v1/query?{arguments}"))["data"]["result"]
    return [value for result in results if math.isfinite(value := float(result["value"][1]))]


@needs("docker-compose")
def test_every_query_has_data_from_composes_server(
    compose, standalone, secrets, name_host, background, tmp_path
):
    service = compose["services"]["jagfeed"]
    files = {s["target"]: compose["secrets"][s["source"]]["file"] for s in service["secrets"]}
    env = {key: files.get(value, value) for key, value in service["environment"].items()}
    standalone(**env, JAGFEED_LISTEN="0.0.0.0:7455")
    name_host("jagfeed", "127.0.0.1")
    configuration = f"--config.file={DEPLOY}/prometheus/prometheus.yml"
    background("prometheus", configuration, cwd=tmp_path, stderr=subprocess.DEVNULL)
    dataset = connect("localhost:7455", secrets).create("d", {"x": Field("int8", -1)})

    def has_worked():
        dataset.extend({"x": [[1], [2, 3]]})
        list(dataset.batches(max_tokens=8))
        time.sleep(0.3)
        with contextlib.suppress(OSError):
            return any(query("rate(jagfeed_padding_tokens_total[1m])"))

    eventually(has_worked, seconds=60)
    panels = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    filled = [
        q.replace("$__rate_interval", "1m").replace("$instance", "jagfeed:7456") for q in queries
    ]
    # The alerts' own tests make up their series, so they would not notice a metric's new name.
    names = {name for rule in ALERTS for name in re.findall(r"jagfeed_\w+", rule["expr"])}
    assert [expression for expression in [*filled, *names] if not query(expression)] == []
    assert not query("ALERTS{severity='critical', alertstate='firing'}")
