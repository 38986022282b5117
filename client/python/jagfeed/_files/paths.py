"""From paths, folders, globs and URLs to files."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs

_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class File:
    """A file or a folder. Its path leaves out a URL's host and credentials."""

    system: fs.FileSystem
    info: fs.FileInfo

    @classmethod
    def at(cls, place: str | os.PathLike[str]) -> "File":
        place = os.fspath(place)
        if "://" in place:
            system, path = fs.FileSystem.from_uri(place)
        else:
            system, path = fs.LocalFileSystem(), os.path.expanduser(place)
            if ":" in path.partition("/")[0]:  # pyarrow would take it for a URL.
                path = f"./{path}"
        return cls(system, system.get_file_info(path))

    @property
    def path(self) -> str:
        return str(self.info.path)

    @property
    def name(self) -> str:
        return str(self.info.base_name)

    @property
    def size(self) -> int:
        return int(self.info.size or 0)

    @property
    def exists(self) -> bool:
        return bool(self.info.type != fs.FileType.NotFound)

    @property
    def is_folder(self) -> bool:
        return bool(self.info.type == fs.FileType.Directory)

    def other(self, path: str) -> "File":
        return File(self.system, self.system.get_file_info(path))

    def __truediv__(self, name: str) -> "File":
        return self.other(posixpath.join(self.path, name))

    def open(self) -> pa.NativeFile:
        return self.system.open_input_file(self.path)

    def children(self) -> list["File"]:
        """Sorted by name, without hidden ones."""
        if not self.is_folder:
            return []
        wanted = fs.FileSelector(self.path)
        if self.system.type_name == "local":  # A selector would leave out broken links.
            wanted = [posixpath.join(self.path, name) for name in os.listdir(self.path)]
        found = self.system.get_file_info(wanted)
        files = [File(self.system, info) for info in found if not info.base_name.startswith(".")]
        return sorted(files, key=lambda file: file.name)

    def matches(self) -> Iterator["File"]:
        """Itself if it exists, and else what it matches as a glob."""
        if self.exists:
            yield self
        elif wildcard := _WILDCARD.search(self.path):
            start = self.path.rfind("/", 0, wildcard.start()) + 1
            yield from self.other(self.path[:start] or ".")._glob(self.path[start:].split("/"))

    def _glob(self, patterns: list[str]) -> Iterator["File"]:
        if patterns in ([], [""], ["**"]):
            yield self
            return
        if patterns[0] == "**":
            yield from self._glob(patterns[1:])
        for child in self.children():
            if patterns[0] == "**":
                yield from child._glob(patterns)
            elif fnmatch.fnmatchcase(child.name, patterns[0]):
                yield from child._glob(patterns[1:])
