"""Which reader each thing that a user names goes to. A file's suffix decides."""

import json
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from jagfeed import _arguments
from jagfeed._files.faults import FaultError, Remedy
from jagfeed._files.formats import arrow, json_lines, megatron, numpy_files, parquet
from jagfeed._files.paths import File
from jagfeed._files.source import Chosen, Part, Source
from jagfeed.errors import InvalidArgumentError, MissingFileError

_FORMATS: dict[str, tuple[str, Callable[[File, Chosen], Iterator[Part]]]] = {
    "parquet": ("parquet|parq|pq", parquet.read),
    "arrow": ("arrow|arrows|arrow_file|feather|ipc|stream", arrow.read),
    "jsonl": (r"(jsonl|ndjson|json)(\.(gz|bz2|zst|lz4))?", json_lines.read),
    "npy": ("npy", numpy_files.read_npy),
    "npz": ("npz", numpy_files.read_npz),
    "megatron": ("bin|idx", megatron.read),
}
# What lies beside data in a folder, such as Spark's _SUCCESS.
_NOT_DATA = re.compile(r"_.*|(README|LICEN[CS]E|NOTICE)(\.(txt|rst))?|.*\.md")


def find(given: Any, form: str | None) -> list[Source]:
    """From a path, a table or a Hugging Face dataset, or a list of those."""
    if form is not None and form not in _FORMATS:
        raise InvalidArgumentError(f"format must be one of {list(_FORMATS)}, not {form!r}")
    sources: list[Source] = []
    files: set[str] = set()
    for item in given if isinstance(given, list | tuple | Iterator) else [given]:
        if not isinstance(item, str | os.PathLike):
            sources.append(_in_memory(item))
            continue
        for file, its_form in _files(File.at(item), form):
            if its_form == "megatron":  # Both halves of a pair name the same rows.
                file = megatron.values_file(file)
                if file.path in files:
                    continue
                files.add(file.path)
            sources.append(Source(file.path, file.size, partial(_FORMATS[its_form][1], file)))
    if not sources:
        raise InvalidArgumentError("there is nothing to load")
    return sources


def _in_memory(item: Any) -> Source:
    if hasattr(item, "with_format"):
        return arrow.hugging_face_source(item)
    if hasattr(item, "__arrow_c_stream__"):
        return arrow.table_source(item)
    raise _arguments.wrong_type("a source", "a path, a table or a Hugging Face dataset", item)


def _files(given: File, form: str | None) -> Iterator[tuple[File, str]]:
    matches = [*given.matches()] or [*given.other(f"{given.path}.idx").matches()]
    if not matches:
        raise MissingFileError(f"no file or folder matches {given.path!r}")
    folders = tuple(f"{match.path.rstrip('/')}/" for match in matches if match.is_folder)
    for match in {match.path: match for match in matches}.values():
        if match.path.rstrip("/").startswith(folders):  # It comes with its folder.
            continue
        files = [(file, form or _format_of(file)) for file in _within(match)]
        if not files:
            raise MissingFileError(f"folder {match.path!r} has no files")
        if len(examples := {its_form: file.name for file, its_form in files}) > 1:
            raise InvalidArgumentError(
                f"folder {match.path!r} has files of several formats, such as "
                f"{[*examples.values()]}; choose some with a glob"
            )
        yield from files


def _within(file: File) -> Iterator[File]:
    if not file.is_folder:
        yield file
        return
    children = {child.name: child for child in file.children()}
    if "dataset_dict.json" in children:
        splits = [child.path for child in children.values() if child.is_folder]
        raise InvalidArgumentError(f"folder {file.path!r} has several splits; load one of {splits}")
    if {"state.json", "dataset_info.json"} <= children.keys():  # Saved by Hugging Face.
        with children["state.json"].open() as state:
            yield from (file / shard["filename"] for shard in json.load(state)["_data_files"])
        return
    for name, child in children.items():
        if not _NOT_DATA.fullmatch(name) or (child.is_folder and not name.startswith("_")):
            yield from _within(child)


def _format_of(file: File) -> str:
    for form, (suffixes, _) in _FORMATS.items():
        if re.search(rf"\.({suffixes})$", file.name, re.IGNORECASE):
            return form
    raise FaultError(
        f"the suffix of {file.path!r} is not that of a known format",
        Remedy("format", f"with one of {', '.join(_FORMATS)}"),
    )
