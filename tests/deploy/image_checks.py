"""The built image, run by buildah with its own user, variables and commands. See `./dev image`."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from deployed import connect, run
from support import eventually, process_status, refused

import jagfeed

IMAGE = os.environ["JAGFEED_IMAGE"]
CONFIG = json.loads(run("buildah", "inspect", "--type=image", IMAGE))["Docker"]["config"]
HEALTH_CHECK = CONFIG["Healthcheck"]["Test"][1:]
FILES = {"TLS_CERT": "tls.crt", "TLS_KEY": "tls.key", "WRITE_TOKEN_FILE": "writers"}
ROWS = [[n] * (n % 7) for n in range(5000)]


@pytest.fixture(scope="module")
def container():
    name = run("buildah", "from", "--pull-never", IMAGE).strip()
    yield name
    run("buildah", "rm", name)


@pytest.fixture
def inside(container, tmp_path, secrets):
    """Makes a command line. The volume starts as an engine would make it: as the image's folder."""
    (volume,) = CONFIG["Volumes"]
    run("cp", "--archive", run("buildah", "mount", container).strip() + volume, tmp_path / "data")

    def command(*words, secured=True, mode="rw"):
        options = [f"--volume={tmp_path}/data:{volume}:{mode}", "--cap-drop=all"]
        for variable, name in FILES.items() if secured else ():
            options += [f"--volume={secrets / name}:/run/{name}:ro"]
            options += [f"--env=JAGFEED_{variable}=/run/{name}"]
        return ["buildah", "run", *options, container, "--", *words]

    return command


@pytest.fixture
def serve(inside):
    started = []

    def start(*flags, **options):
        command = inside(*CONFIG["Entrypoint"], *flags, **options)
        started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        assert "listening on 0.0.0.0:7455" in process.stdout.readline()
        return process

    yield start
    for process in started:
        if process.poll() is None:
            stop(process)


def server_under(process):
    pid = process.pid
    while children := [
        c for f in Path(f"/proc/{pid}/task").glob("*/children") for c in f.read_text().split()
    ]:
        pid = int(children[0])
    return pid


def stop(process):
    os.kill(server_under(process), signal.SIGTERM)
    return process.wait(timeout=5)


def epoch(client):
    rows = {}
    for batch in client["d"].batches(64, shuffle=True):
        for row, tokens, length in zip(batch.row_ids, batch["x"], batch.lengths("x"), strict=True):
            assert rows.setdefault(row, kept := tokens[:length].tolist()) is kept
    return [rows[row] for row in np.arange(len(rows))]


def test_it_refuses_to_start_unsecured_unless_told_to(inside, serve):
    done = subprocess.run(
        inside(*CONFIG["Entrypoint"], secured=False), capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "pass --insecure" in done.stderr
    serve("--insecure", "--in-memory", secured=False)
    assert jagfeed.connect("127.0.0.1:7455").datasets() == []


def test_an_epoch_a_clean_stop_and_a_replica_on_the_same_volume(inside, serve, secrets):
    assert subprocess.call(inside(*HEALTH_CHECK)) == 1
    server = serve()
    eventually(lambda: subprocess.call(inside(*HEALTH_CHECK)) == 0)
    assert process_status(server_under(server), "Uid") == 10001
    client = connect("localhost:7455", secrets)
    dataset = client.create("d", {"x": jagfeed.Field("int32", -1)})
    dataset.extend({"x": ROWS})
    dataset.seal()
    assert epoch(client) == ROWS
    assert stop(server) == 0

    serve("--read-only", mode="ro")
    assert epoch(connect("localhost:7455", secrets)) == ROWS


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="needs a host with no GPU")
def test_only_the_cuda_image_looks_for_a_driver(serve, secrets):
    serve()
    with refused(ValueError, "driver" if IMAGE.endswith(":cuda") else "built without"):
        connect("localhost:7455", secrets).create(
            "d", {"x": jagfeed.Field("int8")}, device="cuda:0"
        )
