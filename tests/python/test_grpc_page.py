"""docs/grpc.md, run as it is written, but for the server's port."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from support import ROOT

PAGE = (ROOT / "docs" / "grpc.md").read_text()


@pytest.fixture
def blocks(standalone):
    page = PAGE.replace("127.0.0.1:7455", standalone("--in-memory").address)
    return lambda language: "".join(re.findall(f"```{language}\n(.*?)```", page, re.DOTALL))


def output_of(command, folder, *programs, **env):
    path = ":".join([*(str(Path(program).parent) for program in programs), "/usr/bin", "/bin"])
    result = subprocess.run(
        command, cwd=folder, env=env | {"PATH": path}, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_every_call_is_listed(stubs):
    service = stubs.PushRequest.DESCRIPTOR.file.services_by_name["JagfeedService"]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", PAGE, re.MULTILINE)))
    assert sorted(listed) == sorted(service.methods_by_name)


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
def test_with_grpcurl(blocks, tmp_path):
    # A command follows "$ ", and goes on over indented lines.
    _, *parts = re.split(r"^\$ (.*\n(?: .*\n)*)", blocks("console"), flags=re.MULTILINE)
    commands, replies = parts[::2], parts[1::2]
    script = "printf '\\0'\n".join(commands)
    outputs = output_of(["bash", "-ec", script], tmp_path, shutil.which("grpcurl")).split("\0")
    for command, reply, output in zip(commands, replies, outputs, strict=True):
        pattern = ".*".join(map(re.escape, "".join(reply.split()).split("...")))
        assert re.fullmatch(pattern, "".join(output.split())), f"{command}gave\n{output}"


@pytest.mark.parametrize("with_sdk", [False, True])
def test_with_stock_stubs(blocks, tmp_path, with_sdk):
    shutil.copytree(ROOT / "proto" / "jagfeed", tmp_path / "proto" / "jagfeed")
    output_of(["bash", "-ec", blocks("sh")], tmp_path, sys.executable)
    code = blocks("python") + "import jagfeed; print(hasattr(jagfeed, 'connect'))"
    # Without `site`, an editable install cannot be found.
    command = [sys.executable, *([] if with_sdk else ["-S"]), "-c", code]
    output = output_of(command, tmp_path, PYTHONPATH=Path(grpc.__file__).parents[1])
    assert output == f"[[5, 6], [7, 0]]\n{with_sdk}\n"
