"""What the chart renders, and its Pods run as local processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from deployed import CHART, DEPLOY, CommandError, by_kind, connect, needs, render, run
from support import ROOT, eventually, refused, scrape

import jagfeed

pytestmark = needs("helm")

PATH = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
SECRETS = {
    "jagfeed-tls": ["tls.crt", "tls.key", "ca.crt"],
    "jagfeed-tokens": ["writers", "readers"],
}


class Pod:
    """Has a folder for each mount, with what its volume would hold."""

    def __init__(self, owner, name, folder, secrets):
        spec = owner["spec"]["template"]["spec"]
        (self.container,) = spec["containers"]
        volumes = {volume["name"]: volume for volume in spec["volumes"] or []}
        for claim in owner["spec"].get("volumeClaimTemplates", []):
            key = claim["metadata"]["name"]
            volumes[key] = {"persistentVolumeClaim": {"claimName": f"{key}-{name}"}}
        self._places = {"/examples": ROOT / "examples"}
        for mount in self.container["volumeMounts"]:
            volume = volumes[mount["name"]]
            if secret := volume.get("secret"):
                (place := folder / name / mount["name"]).mkdir(parents=True)
                held = {key: secrets / key for key in SECRETS[secret["secretName"]]}
                for item in secret.get("items") or [{"key": key, "path": key} for key in held]:
                    shutil.copy(held[item["key"]], place / item["path"])
            else:
                (place := folder / volume["persistentVolumeClaim"]["claimName"]).mkdir(
                    exist_ok=True
                )
            self._places[mount["mountPath"]] = place
        plain = [item for item in self.container["env"] if "value" in item]
        self.env = {item["name"]: self.moved(item["value"]) for item in plain}

    def moved(self, text):
        return re.sub("|".join(self._places), lambda found: str(self._places[found[0]]), text)

    def probes(self):
        kinds = ("startupProbe", "readinessProbe", "livenessProbe")
        commands = [self.container[kind]["exec"]["command"] for kind in kinds]
        return {subprocess.run(command, env=PATH | self.env).returncode for command in commands}


@pytest.mark.parametrize("settings", ["", "shards=3,replicas=2,gpus=1,serviceMonitor.enabled=true"])
def test_lint(settings):
    run("helm", "lint", "--strict", CHART, f"--set={settings}")


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("tls.enabled=false", "set insecure=true"),
        ("tokens.enabled=false", "set insecure=true"),
        ("shards=0", "minimum"),
        ("replicaCount=2", "replicaCount"),
    ],
)
def test_unsafe_or_mistaken_values_are_refused(settings, problem):
    with pytest.raises(CommandError, match=problem):
        render(settings)


def test_the_versions_are_the_projects():
    version = run("jagfeed-server", "--version", env=PATH).strip()
    (container,) = render()["StatefulSet"]["jagfeed"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"jagfeed:{version}"
    assert f"image: jagfeed:{version}\n" in (DEPLOY / "compose.yaml").read_text()


def test_an_empty_list_of_peers_lets_nobody_in():
    policy = render("networkPolicy.scrapers=null")["NetworkPolicy"]["jagfeed"]["spec"]
    assert [rule["ports"] for rule in policy["ingress"]] == [[{"port": "grpc"}]]


def test_the_service_monitor_finds_every_service_and_names_the_job():
    objects = render("replicas=1,serviceMonitor.enabled=true", release="other")
    monitor = objects["ServiceMonitor"]["other"]["spec"]
    assert [*objects["Service"]] == ["other", "other-read-0"]
    for service in objects["Service"].values():
        labels = service["metadata"]["labels"]
        assert labels.items() >= monitor["selector"]["matchLabels"].items()
        assert labels[monitor["jobLabel"]] == "jagfeed"
        assert {"name": monitor["endpoints"][0]["port"], "port": 7456} in service["spec"]["ports"]


def test_a_server_starts_with_the_defaults_and_is_closed(standalone, tmp_path, secrets, name_host):
    objects = render()
    pod = Pod(objects["StatefulSet"]["jagfeed"], "jagfeed-0", tmp_path, secrets)
    assert "JAGFEED_INSECURE" not in pod.env
    assert pod.probes() == {1}
    server = standalone(**pod.env)
    assert pod.probes() == {0}

    address = objects["ConfigMap"]["jagfeed-addresses"]["data"]["write"]
    name_host(address.split(":")[0], "127.0.0.1")
    connect(address, secrets).create("d", {"x": jagfeed.Field("int8")}).push({"x": 1})
    assert (tmp_path / "data-jagfeed-0" / "d.jagfeed").exists()
    assert scrape(server)["jagfeed_pushed_rows_total"] == 1
    with refused(PermissionError, "read"):
        connect(address, secrets, "readers").drop("d")
    with refused(PermissionError, "token"):
        jagfeed.connect(address, tls=jagfeed.Tls(secrets / "ca.crt")).datasets()


def test_a_server_starts_with_nothing_secured_if_asked(standalone, tmp_path, secrets):
    objects = render("insecure=true,tls.enabled=false,tokens.enabled=false")
    pod = Pod(objects["StatefulSet"]["jagfeed"], "jagfeed-0", tmp_path, secrets)
    standalone(**pod.env)
    assert pod.probes() == {0}
    assert jagfeed.connect("127.0.0.1:7455").datasets() == []


@pytest.mark.timeout(300)
def test_the_job_trains_from_replicas_of_shards(
    standalone, tmp_path, secrets, name_host, background
):
    objects = render("shards=2,replicas=1,storage.shared=true")
    addresses = objects["ConfigMap"]["jagfeed-addresses"]["data"]
    servers = {}
    for name, group in objects["StatefulSet"].items():
        for index in range(group["spec"]["replicas"]):
            # Pods would each have a network. Here they have an address each.
            host = f"127.0.1.{len(servers) + 1}"
            name_host(f"{name}-{index}.{name}.ml.svc {name}.ml.svc", host)
            env = Pod(group, f"{name}-{index}", tmp_path, secrets).env
            env = {key: value.replace("0.0.0.0", host) for key, value in env.items()}
            servers[f"{name}-{index}"] = standalone(**env)

    for part in range(2):
        lines = [json.dumps({"text": f"row {n} of part {part} " * 9}) for n in range(100)]
        (tmp_path / f"{part}.jsonl").write_text("\n".join(lines))
    access = {"JAGFEED_TOKEN_FILE": f"{secrets}/writers", "JAGFEED_CA_FILE": f"{secrets}/ca.crt"}
    shards = [f"--shard={address}" for address in addresses["write"].split()]
    run("jagfeed", "load", "text", tmp_path / "*.jsonl", *shards, env=PATH | access)
    replicas = [connect(address, secrets, "readers") for address in addresses["read"].split()]
    eventually(lambda: all(replica.datasets() == ["text"] for replica in replicas))
    for writer in ("jagfeed-0", "jagfeed-1"):
        servers[writer].kill()

    job = by_kind((DEPLOY / "train-job.yaml").read_text())["Job"]["train"]
    name_host("train-0.train", "127.0.0.1")
    nodes = []
    for index in range(job["spec"]["completions"]):
        pod = Pod(job, f"train-{index}", tmp_path, secrets)
        env = PATH | pod.env | {"JOB_COMPLETION_INDEX": str(index), "GLOO_SOCKET_IFNAME": "lo"}
        for item in pod.container["env"]:
            if source := item.get("valueFrom", {}).get("configMapKeyRef"):
                env[item["name"]] = objects["ConfigMap"][source["name"]]["data"][source["key"]]
        nodes.append(background(*map(pod.moved, pod.container["command"]), env=env))
    assert [node.wait() for node in nodes] == [0, 0]
    saved = torch.load(tmp_path / "checkpoints" / "model.pt")
    assert saved["loader"]["epoch"] == 1
    assert saved["step"] >= 200 * 9 * len("row 0 of part 0 ") // (2 * 4 * 128)
