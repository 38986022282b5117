"""With no flags, a server is its user's alone."""

import contextlib
import json
import os
import stat
import subprocess
import sys
import textwrap

import pytest
from support import SERVER, fetch, numbered, refused, scrape

import jagfeed

# The users are made-up numbers, in a /tmp and a network of the test's own. A fork takes on a user
# after its imports, so that user need not be able to read the installation.
AS_USERS = """
import json, os, socket, subprocess, sys, tempfile, traceback, urllib.request
import encodings.idna, jagfeed

def as_user(user, work):
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.setgroups([]); os.setgid(user); os.setuid(user)
        try:
            result = work()
        except Exception as error:
            result = f"{type(error).__name__}: {error}"
        os.write(writer, json.dumps(result).encode())
        os._exit(0)
    os.close(writer)
    return json.loads(os.read(reader, 1 << 20))

def serve(user):
    os.mkdir(home := f"/tmp/home-{user}", 0o755); os.chown(home, user, user)
    command = ["/tmp/installed/jagfeed/jagfeed-server", "--parent-pid", str(os.getpid())]
    server = subprocess.Popen(command, cwd=home, user=user, group=user, extra_groups=[],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    return server.stdout.readline().replace(",", "").split() or server.stderr.read()

def create(name):
    jagfeed.connect().create(name, {"x": jagfeed.Field("int8")}).push({"x": 1})
"""


def in_a_host_of_its_own(script):
    """Runs the script after AS_USERS, and returns the JSON that it prints."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "-mn", "true"]).returncode != 0:
        pytest.skip("needs root, and namespaces")
    # The installation is held open across the mount, in case it lies under /tmp.
    set_up = """cd "$0" && mount -t tmpfs tmpfs /tmp && mkdir /tmp/installed &&
        mount --no-canonicalize --bind . /tmp/installed && ip link set lo up && exec "$@" """
    packages = os.path.dirname(os.path.dirname(SERVER))
    command = ["unshare", "-mn", "sh", "-c", set_up, packages, sys.executable, "-c"]
    env = {key: value for key, value in os.environ.items() if not key.startswith("JAGFEED_")}
    return json.loads(
        subprocess.check_output([*command, AS_USERS + textwrap.dedent(script)], env=env)
    )


def test_two_users_each_have_a_server_of_their_own():
    seen = in_a_host_of_its_own("""
        lines = [serve(user) for user in (7001, 7002)]
        for user in (7001, 7002):
            as_user(user, lambda: create(f"secret-of-{user}"))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        print(json.dumps({
            "own": [as_user(user, lambda: jagfeed.connect().datasets()) for user in (7001, 7002)],
            "socket": as_user(7002, lambda: jagfeed.connect(lines[0][5], timeout=0).datasets()),
            "folder": as_user(7002, lambda: os.listdir("/tmp/home-7001/jagfeed-data")),
            "metrics": [opener.open(f"http://{line[2]}/metrics").read().decode() for line in lines],
        }))
    """)
    assert seen["own"] == [["secret-of-7001"], ["secret-of-7002"]]
    assert "Permission denied" in seen["socket"]
    assert "Permission denied" in seen["folder"]
    for metrics in seen["metrics"]:
        assert "jagfeed_dataset_rows 1" in metrics
        assert "secret" not in metrics


def test_nobody_can_lie_in_wait_at_another_users_socket():
    seen = in_a_host_of_its_own("""
        def squat():
            os.mkdir("/tmp/jagfeed-7001", 0o777)
            socket.socket(socket.AF_UNIX).bind("/tmp/jagfeed-7001/socket")
        as_user(7002, squat)
        print(json.dumps([serve(7001), as_user(7001, lambda: create("secret"))]))
    """)
    assert all("is not a folder private to this user" in message for message in seen)


def test_a_data_directory_is_private(standalone, tmp_path):
    (tmp_path / "jagfeed-data").mkdir(mode=0o755)  # As version 0.1.0 left it.
    standalone()
    standalone("--data-dir", "new/data/")
    for folder in ("jagfeed-data", "new/data"):
        assert stat.S_IMODE((tmp_path / folder).stat().st_mode) == 0o700


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ([], True),
        (["--token-file", "rw"], False),
        (["--listen", "unix:socket"], False),
        (["--token-file", "rw", "--metrics-public"], True),
    ],
)
def test_metrics_name_datasets_only_if_those_are_no_secret(standalone, tmp_path, flags, named):
    (tmp_path / "rw").write_text("secret")
    server = standalone("--in-memory", *flags)
    client = jagfeed.connect(server.address.replace("unix:", f"unix:{tmp_path}/"), token="secret")
    numbered(client, "first", [1, 2])
    numbered(client, "second", [3])
    assert ("first" in fetch(f"{server.metrics_address}/metrics")) == named
    assert scrape(server).get("jagfeed_dataset_rows") == (None if named else 3)


def test_serve_keeps_names_out_of_its_metrics():
    with jagfeed.serve() as server:
        numbered(jagfeed.connect(server.address), "secret", [1])
        assert "secret" not in fetch(f"{server.metrics_address}/metrics")


def test_a_clients_token_file_gives_no_right(standalone, tmp_path):
    (tmp_path / "mine").write_text("reader")
    (tmp_path / "writers").write_text("writer")
    server = standalone("--read-token-file", "mine", JAGFEED_TOKEN_FILE="mine")
    with refused(PermissionError, "read-only"):
        numbered(jagfeed.connect(server.address, token="reader"), "d", [1])
    # Nor does a deployment that relied on that variable start without tokens.
    assert "JAGFEED_WRITE_TOKEN_FILE" in standalone("--in-memory", JAGFEED_TOKEN_FILE="writers").log
    server = standalone(
        "--in-memory", JAGFEED_TOKEN_FILE="mine", JAGFEED_WRITE_TOKEN_FILE="writers"
    )
    numbered(jagfeed.connect(server.address, token="writer"), "d", [1])
    with refused(PermissionError, "not valid"):
        jagfeed.connect(server.address, token="reader")


@pytest.mark.parametrize("name", ["x" * 90, "a,b", "a#b", "a?b", "a%41b", "a b:c", "é\n"])
def test_serve_works_with_any_tmpdir(tmp_path, name):
    (tmp_path / name).mkdir()
    code = "import jagfeed; print(jagfeed.connect(jagfeed.serve().address, timeout=5).datasets())"
    env = os.environ | {"TMPDIR": str(tmp_path / name)}
    assert subprocess.check_output([sys.executable, "-c", code], env=env) == b"[]\n"


@pytest.mark.parametrize("name", ["a#b", "a?b", "a%41b", "a b", "é"])
def test_a_sockets_path_is_taken_as_it_is(tmp_path, name):
    with contextlib.chdir(tmp_path), jagfeed.serve(listen=f"unix:{name}") as server:
        assert (tmp_path / name).is_socket()
        assert jagfeed.connect(server.address, timeout=5).datasets() == []


@pytest.mark.parametrize(("name", "cause"), [("a,b", "comma"), ("x" * 108, "107 bytes")])
def test_a_path_that_no_client_could_use_is_refused(standalone, name, cause):
    assert cause in standalone("--listen", f"unix:{name}").log


def test_control_characters_never_reach_a_terminal(standalone, tmp_path):
    server = standalone("--in-memory")
    nasty = "\x9b31m\u202e"
    (tmp_path / "bad.jsonl").write_text(json.dumps({"k": {"\x1b]0;title\x07": 1}}))
    (tmp_path / f"{nasty}.jsonl").write_text(json.dumps({f"t{nasty}": "Zoë\x1b[2J"}))

    def run(*arguments, **env):
        command = [sys.executable, "-c", "from jagfeed._cli import main; main()", *arguments]
        env = os.environ | {"JAGFEED_ADDRESS": server.address} | env
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, input=b"n")
        return (done.stdout + done.stderr).decode()

    name = f"d{nasty}"
    said = [
        run("load", "bad", "bad.jsonl"),
        run("load", name, f"{nasty}.jsonl", "--progress"),
        *(run(verb, name) for verb in ("show", "drop", "seal")),
        *(run(*each) for each in (["ls"], ["get", name, "--text"], ["show", nasty])),
        run("plan", name, "--batch-size", "1"),
        run("export", name, "out.parquet"),
        repr(jagfeed.connect(server.address)[name]),
    ]
    server.terminate()
    said.append(server.communicate()[1])
    assert all("\\" in text for text in said), said
    assert not set("\x1b\x07\x9b\u202e") & set("".join(said))
    server = standalone("--in-memory")
    run("load", "plain", f"{nasty}.jsonl")
    assert "Zo\\xeb" in run(
        "get", "plain", "--text", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0"
    )
