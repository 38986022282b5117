"""The chart and the example Job, on a real control plane. With no node, no Pod runs."""

import contextlib
import json
import os

import pytest
import yaml
from deployed import CHART, DEPLOY, CommandError, needs, render, run
from support import eventually

pytestmark = [needs("kube-apiserver"), pytest.mark.timeout(300)]


@pytest.fixture(scope="module", autouse=True)
def _control_plane(tmp_path_factory, background, secrets):
    folder = tmp_path_factory.mktemp("cluster")
    token, key = os.urandom(16).hex(), secrets / "tls.key"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {"server": "https://localhost:6443", "certificate-authority": f"{secrets}/ca.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(yaml.dump(config))

    def start(program, *flags):
        with (folder / f"{program}.log").open("w") as log:
            background(program, *flags, cwd=folder, stderr=log)

    def ready():
        with contextlib.suppress(CommandError):
            return run("kubectl", "get", "--raw=/readyz") == "ok"

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        patch.setenv("KUBECONFIG", str(folder / "config"))
        start("etcd")
        start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--token-auth-file=tokens.csv",
            f"--tls-cert-file={secrets}/tls.crt",
            f"--tls-private-key-file={key}",
            "--service-account-issuer=https://localhost",
            f"--service-account-key-file={secrets}/tls.crt",
            f"--service-account-signing-key-file={key}",
        )
        eventually(ready, seconds=120)
        start(
            "kube-controller-manager",
            "--kubeconfig=config",
            "--leader-elect=false",
            "--secure-port=0",
            "--controllers=statefulset,job,serviceaccount,garbagecollector,disruption,pvc-protection",
        )
        yield


class Namespace:
    """Enforces the restricted level."""

    def __init__(self, name):
        self.name = name
        run("kubectl", "create", "namespace", name)
        run("kubectl", "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
        eventually(lambda: self.get("serviceaccounts"), seconds=60)

    def kubectl(self, *arguments, **options):
        return run("kubectl", f"--namespace={self.name}", *arguments, **options)

    def helm(self, *arguments):
        return run("helm", f"--namespace={self.name}", *arguments)

    def get(self, kind):
        items = json.loads(self.kubectl("get", kind, "--output=json"))["items"]
        return {item["metadata"]["name"]: item for item in items}

    def wait_for(self, kind, names):
        eventually(lambda: set(self.get(kind)) == set(names), seconds=60)
        return self.get(kind)


WRITERS = ["jagfeed-0", "jagfeed-1"]
READERS = [f"jagfeed-read-{shard}-{replica}" for shard in (0, 1) for replica in (0, 1)]


def claims_of(pods):
    return [f"data-{pod}" for pod in pods]


def test_scaling_out_copies_each_shard_and_scaling_in_deletes_only_the_copies():
    space = Namespace("copies")
    space.helm("install", "jagfeed", CHART, "--set=shards=2")
    space.wait_for("pods", WRITERS)

    space.helm("upgrade", "jagfeed", CHART, "--reuse-values", "--set=replicas=2")
    space.wait_for("pods", WRITERS + READERS)
    claims = space.wait_for("pvc", claims_of(WRITERS + READERS))
    sources = [claims[name]["spec"]["dataSource"]["name"] for name in claims_of(READERS)]
    assert sources == ["data-jagfeed-0"] * 2 + ["data-jagfeed-1"] * 2
    eventually(lambda: [b["status"]["expectedPods"] for b in space.get("pdb").values()] == [2] * 3)
    eventually(
        lambda: sum("ownerReferences" in c["metadata"] for c in space.get("pvc").values()) == 4
    )

    space.helm("upgrade", "jagfeed", CHART, "--reuse-values", "--set=replicas=0")
    space.wait_for("pvc", claims_of(WRITERS))
    space.helm("uninstall", "jagfeed")
    space.wait_for("pods", [])
    assert set(space.get("pvc")) == set(claims_of(WRITERS))


def test_replicas_with_gpus_mount_their_shards_volume_and_the_job_is_admitted():
    space = Namespace("shared")
    space.helm("install", "jagfeed", CHART, "--set=shards=2,replicas=2,gpus=1,storage.shared=true")
    space.kubectl("apply", "--filename", DEPLOY / "train-job.yaml")
    eventually(lambda: len(space.get("pods")) == 8, seconds=60)
    pods = space.get("pods")

    claims = space.wait_for("pvc", claims_of(WRITERS)).values()
    assert [claim["spec"]["accessModes"] for claim in claims] == [["ReadWriteMany"]] * 2
    replica = pods["jagfeed-read-1-0"]["spec"]
    assert replica["volumes"][0]["persistentVolumeClaim"]["claimName"] == "data-jagfeed-1"
    assert replica["containers"][0]["volumeMounts"][0]["readOnly"]
    assert replica["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert replica["containers"][0]["image"].endswith("-cuda")

    def selected(labels):
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        names = space.kubectl("get", "pods", "--selector", selector, "--output=name").split()
        specs = [pods[name.removeprefix("pod/")]["spec"] for name in names]
        return [f"{spec['hostname']}.{spec['subdomain']}" for spec in specs]

    trainers = ["train-0.train", "train-1.train"]
    behind = {name: selected(s["spec"]["selector"]) for name, s in space.get("services").items()}
    assert behind == {
        "jagfeed": ["jagfeed-0.jagfeed", "jagfeed-1.jagfeed"],
        "jagfeed-read-0": ["jagfeed-read-0-0.jagfeed-read-0", "jagfeed-read-0-1.jagfeed-read-0"],
        "jagfeed-read-1": ["jagfeed-read-1-0.jagfeed-read-1", "jagfeed-read-1-1.jagfeed-read-1"],
        "train": trainers,
    }
    policy = space.get("networkpolicies")["jagfeed"]["spec"]
    assert len(selected(policy["podSelector"]["matchLabels"])) == 6
    assert selected(policy["ingress"][0]["from"][0]["podSelector"]["matchLabels"]) == trainers


def test_the_level_is_really_enforced():
    space = Namespace("strict")
    chart = render()["StatefulSet"]["jagfeed"]
    del chart["spec"]["template"]["spec"]["containers"][0]["securityContext"]["capabilities"]
    space.kubectl("apply", "--filename=-", input=json.dumps(chart))
    eventually(lambda: "violates PodSecurity" in json.dumps(space.get("events")), seconds=60)
    assert not space.get("pods")
