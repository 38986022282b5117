"""Checks an installed jagfeed as a user meets it, with nothing but what it requires.

Usage: installed.py README [--wheel]
Without --wheel, it must have been built with no CUDA Toolkit.
"""

import importlib.metadata
import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import jagfeed

SCRIPTS = Path(sys.executable).parent
FILES = importlib.metadata.files("jagfeed")
# What manylinux lets a wheel expect of a system.
BASELINE = re.compile(r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z))\.so")


def output_of(*command):
    return subprocess.check_output(command, text=True)


def check_readme(readme):
    (example,) = re.findall(r"```python\n(.*?)```", readme.read_text(), re.DOTALL)
    printed = output_of(sys.executable, "-c", example)
    assert printed == "[[7, 0], [5, 6]] [1 2] [0 1]\n[[8, 9, 10]] [3] [1]\n", printed


def check_commands():
    address = "unix:socket"
    flags = ["--in-memory", "--listen", address, "--metrics-listen", "127.0.0.1:0"]
    with subprocess.Popen([SCRIPTS / "jagfeed-server", *flags, "--log-level", "warning"]) as server:
        try:
            client = jagfeed.connect(address)
            assert "load" in output_of(SCRIPTS / "jagfeed", "--help")
            Path("rows.jsonl").write_text('{"x": [1, 2]}\n{"x": [3]}\n')
            output_of(SCRIPTS / "jagfeed", "load", "d", "rows.jsonl", "--address", address)
            assert client["d"]["x"][:].tolist() == [[1, 2], [3]]
        finally:
            server.terminate()
    assert server.returncode == 0


def check_no_cpp_files():
    assert not [file for file in FILES if file.suffix in (".a", ".cmake", ".h")]


def check_wheel_has_its_libraries():
    binaries = [jagfeed._native.__file__, jagfeed._server._executable()]
    found = dict(re.findall(r"(\S+) => (\S+)", output_of("ldd", *binaries)))
    needed = {name: path for name, path in found.items() if not BASELINE.match(name)}
    assert needed
    assert all(path.startswith(sys.prefix) for path in needed.values()), needed


def check_wheel_has_notices():
    notices = " ".join(file.name for file in FILES if file.parent.name == "licenses")
    for name in ("absl", "Apache-2.0", "cuda", "grpc", "nanobind", "prometheus", "protobuf", "ssl"):
        assert name in notices, name


def supports_gpus():
    with jagfeed.serve() as server:
        try:
            jagfeed.connect(server.address).create(
                "d", {"x": jagfeed.Field("int8")}, device="cuda:0"
            )
        except jagfeed.errors.FailedPreconditionError as error:
            return "built without" not in str(error)
    return True


assert jagfeed.__file__.startswith(sys.prefix)
assert not any(map(importlib.util.find_spec, ["grpc", "jax", "torch"]))
check_readme(Path(sys.argv[1]))
check_commands()
check_no_cpp_files()
if "--wheel" in sys.argv:
    check_wheel_has_its_libraries()
    check_wheel_has_notices()
    assert supports_gpus()
else:
    assert not supports_gpus()
print("The installed package works.")
