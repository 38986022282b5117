"""Gives the Python package copies of gRPC, Protobuf and the like, under names of its own.

Other extensions carry other versions of these libraries, and the dynamic loader mixes up symbols
that have the same name: all of them if an extension is loaded with RTLD_GLOBAL, and C++'s inline
statics even if it is not. So each copy's file and symbols are renamed, along with all uses of them.

Usage: isolate.py FOLDER BINARY..., with each binary in a sibling of the new FOLDER.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

# The C and C++ runtimes, zlib and OpenSSL have stable interfaces, and stay the system's.
PRIVATE = re.compile(
    "lib(absl|address_sorting|cares|civetweb|fmt|gpr|grpc|prometheus|protobuf|re2|spdlog|upb|utf8)"
)


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def libraries_of(binaries: Iterable[Path]) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (.+) \(0x", run("ldd", *binaries))
    return {name: Path(path) for name, path in found}


def symbols_in(libraries: Iterable[Path]) -> set[str]:
    table = run("nm", "--dynamic", "--defined-only", *libraries)
    return set(re.findall(r"^[0-9a-f]+ \w ([^@\s]+)", table, re.MULTILINE))


def isolate(folder: Path, binaries: list[Path]) -> None:
    # Where the build found libraries, if not in the system's folders.
    elsewhere = re.findall(r"[^:\n]+", run("patchelf", "--print-rpath", binaries[0]))
    libraries = libraries_of(binaries)
    private = {
        name: path
        for name, path in libraries.items()
        # A newer C++ runtime, such as conda's, would lose to the system's if that was loaded first.
        if PRIVATE.match(name) or (name.startswith("libstdc++") and str(path.parent) in elsewhere)
    }
    shared = [path for name, path in libraries.items() if name not in private]
    copies = {name: folder / name.replace("lib", "libjagfeed-", 1) for name in private}

    folder.mkdir()
    edits = ["--set-rpath", ":".join([f"$ORIGIN/../{folder.name}", *elsewhere])]
    for name, copy in copies.items():
        shutil.copyfile(private[name], copy)
        run("patchelf", "--set-soname", copy.name, copy)
        edits += ["--replace-needed", name, copy.name]
    run("patchelf", *edits, *binaries, *copies.values())

    # Last, since each edit leaves a copy of the table of names behind, and this one doubles it.
    with tempfile.NamedTemporaryFile("w") as renames:
        for symbol in symbols_in(private.values()) - symbols_in(shared):
            print(symbol, f"{symbol}.jagfeed", file=renames)  # Debuggers can still demangle it.
        renames.flush()
        run("patchelf", "--rename-dynamic-symbols", renames.name, *binaries, *copies.values())


if __name__ == "__main__":
    isolate(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
