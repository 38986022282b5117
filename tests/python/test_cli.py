"""The `jagfeed` command, as a process."""

import json
import os
import pty
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import ANY_PORTS

import jagfeed
from jagfeed import Field

COMMAND = Path(sys.executable).with_name("jagfeed")
ROWS = [[*range(1 + n % 40)] for n in range(400)]


@pytest.fixture
def run(server, client, tmp_path):
    def run_command(*arguments, code=0, answer="", **env):
        result = subprocess.run(
            [COMMAND, *arguments],
            cwd=tmp_path,
            env=os.environ | {"JAGFEED_ADDRESS": server.address} | env,
            input=answer,
            capture_output=True,
            text=True,
        )
        assert result.returncode == code, result.stderr
        if "--json" in arguments:
            return json.loads(result.stdout)
        return result.stderr if code else result.stdout

    return run_command


@pytest.fixture
def chat(client):
    ds = client.create("chat", {"tokens": Field("int32", (-1,)), "w": Field("float32")})
    ds.extend({"tokens": ROWS, "w": [float("nan")] * 400})
    return ds


def test_load_and_export(run, client, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": [1, 70000], "y": null, "z": "skipped"}\n')
    assert "'y': row 0 (line 1): it is null or missing; pass --fill y=0 " in run(
        "load", "d", "a.jsonl", code=1
    )
    options = ["load", "d", "*.jsonl", "--columns", "x,y", "--fill", "y=-1"]
    assert "fit uint16; pass --dtype x=int32 " in run(*options, "--dtype", "x=uint16", code=1)
    shown = " ".join(run(*options, "--dtype", "x=int32", "--keep-open").split())
    assert shown.endswith("bytes, open, on cpu field dtype row shape x int32 (-1,) y int64 ()")
    assert "pass --replace" in run(*options, code=1)
    assert run("export", "d", "d.parquet", "--json") == {"name": "d", "rows": 1}
    assert run("load", "d", "d.parquet", "--replace", "--json")["sealed"]
    assert client["d"][0]["x"].tolist() == [1, 70000]
    assert run("load", "e", "absent.npy", "--json", code=4)["kind"] == "MissingFileError"
    assert "COLUMN=VALUE" in run("load", "e", "a.jsonl", "--dtype", "int32", code=2)


def test_load_over_shards(run, server, client, tmp_path):
    for part in range(4):
        (tmp_path / f"{part}.jsonl").write_text(f'{{"x": {part}}}')
    with jagfeed.serve() as other:
        shards = ["--shard", other.address, "--shard", server.address]
        parts = run("load", "d", ".", *shards, "--json", JAGFEED_ADDRESS="unix:absent")
        assert [(part["address"], part["rows"]) for part in parts] == [(a, 2) for a in shards[1::2]]
        assert f"{server.address}: d: 2 rows" in run("load", "d", ".", *shards, "--replace")
    assert client["d"]["x"][:].tolist() == [2, 3]


def test_a_terminal_gets_a_progress_bar(server, client, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1}\n' * 1234)
    ours, theirs = pty.openpty()
    command = [COMMAND, "load", "d", tmp_path / "a.jsonl", "--address", server.address]
    subprocess.run(command, stderr=theirs, check=True, env={"TERM": "xterm", "NO_COLOR": "1"})
    assert b"100% 1,234 rows" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


def test_ls_show_seal_and_move(run, client, chat):
    client.create("[bold]:smile:", {"x": Field("int8", (-1,))})
    assert run("ls").splitlines()[1].split()[:2] == ["[bold]:smile:", "0"]
    assert [(each["name"], each["rows"]) for each in run("ls", "--json")][1] == ("chat", 400)
    assert "0 rows" in run("show", "[bold]:smile:")
    lengths = run("show", "chat", "--json")["fields"]["tokens"]["lengths"]
    assert [lengths[key] for key in ("min", "median", "max", "total")] == [1, 20, 40, 8200]
    assert [each["rows"] for each in lengths["histogram"]] == [30, *[40] * 9, 10]
    assert f"4 to 7 40 {'#' * 40}" in " ".join(run("show", "chat").split())
    assert "sealed" in run("seal", "chat")
    assert chat.sealed
    assert run("move", "chat", "cpu", "--json")["device"] == "cpu"
    assert "cuda:99" in run("move", "chat", "cuda:99", code=1)
    assert "'absent': it does not exist" in run("show", "absent", code=4)


def test_get(run, client, chat):
    assert run("get", "chat.tokens", "[0:3, -2:]") == "[0]\n[0, 1]\n[1, 2]\n"
    assert run("get", "chat.tokens", "[2, -1]") == "2\n"
    assert run("get", "chat.tokens", "--json") == ROWS[:10]
    assert run("get", "chat.w", "[:2]", "--json") == ["NaN", "NaN"]
    assert "['chat.tokens', 'chat.w']" in run("get", "chat.token", code=4)
    assert "out of range" in run("get", "chat.w", "[400]", code=1)
    client.create("chat.v2", {"a.b": Field("uint8", (-1,))}).push({"a.b": "é\x1b\x9b".encode()})
    assert run("get", "chat.v2.a.b", "--text") == '"é\\u001b\\u009b"\n'


def test_plan_tells_what_loaders_do(run, chat):
    ways = run("plan", "chat", "--max-tokens", "256", "--world-size", "2", "--json")
    assert ways["plain"]["padding"] > ways["bucketed"]["padding"]
    assert ways["packed"]["options"] == {"layout": "packed", "pack_length": 64, "batch_size": 4}
    for way in ways.values():
        ranks = [
            [*chat[0:400].batches(**way["options"], shuffle=True, rank=rank, world_size=2)]
            for rank in range(2)
        ]
        assert way["steps"] == len(ranks[0])
        cells = sum(batch["tokens"].size for batches in ranks for batch in batches)
        assert way["padding"] == pytest.approx(1 - 8200 / cells)
    assert "bucket=True" in run("plan", "chat", "--batch-size", "8")
    assert "--max-tokens" in run("plan", "chat", code=2)
    assert "max_tokens" in run("plan", "chat", "--max-tokens", "8", code=1)


def test_drop_asks_first(run, client, chat):
    assert "400 rows" in run("drop", "chat", answer="n\n", code=1)
    assert "--yes" in run("drop", "chat", code=1)
    assert client.datasets() == ["chat"]
    run("drop", "chat", answer="y\n")
    client.create("other", {"x": Field("int8")})
    assert run("drop", "other", "--yes", "--json")["dropped"]
    assert "no datasets" in run("ls")


def test_no_server(run):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "jagfeed serve" in run("ls", code=3, JAGFEED_ADDRESS=address)


def test_serve_with_a_token(run, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    command = [COMMAND, "serve", "--json", "--in-memory", "--token-file", tmp_path / "token"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=ANY_PORTS) as server:
        try:
            place = ["--address", json.loads(server.stdout.readline())["address"]]
            assert "token" in run("ls", *place, code=1)
            assert run("ls", *place, "--json", JAGFEED_TOKEN="secret") == []
            assert run("ls", *place, "--json", "--token-file", "token") == []
        finally:
            server.terminate()
    assert server.returncode == 0


def test_help(run):
    assert "Exit codes" in run("--help")
    assert "--data-dir" in run("serve", "--help")
    assert "JAGFEED_ADDRESS" in run("load", "-h")
    assert run("--version")[0].isdecimal()


def test_reprs(server, chat, monkeypatch):
    fields = "tokens: int32 (-1,), w: float32 ()"
    assert repr(chat) == f"<Dataset 'chat': 400 rows, open, on cpu; {fields}>"
    assert repr(chat[:5]) == f"<View of 'chat': 5 rows; {fields}>"
    loader = chat.batches(2, shuffle=True)
    assert repr(loader) == "<Loader of 'chat' (batch_size=2, shuffle=True) at epoch 0, row 0>"
    assert (
        repr(chat.batch([1])) == "<Batch of 1 rows, padded; tokens: int32 (1, 2), w: float32 (1,)>"
    )
    monkeypatch.setenv("JAGFEED_ADDRESS", server.address)
    jagfeed.connect().drop("chat")
    assert repr(chat) == f"<Dataset 'chat': dropped or out of reach; {fields}>"
