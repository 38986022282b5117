"""pyarrow parses each block of lines. Python's json looks again at one that it refuses, or may have
misread, either to name the row at fault or to find the types for pyarrow to use from there on.
"""

import bisect
import io
import json
import math
import re
import reprlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json as pj

from jagfeed._files.faults import LEAVE_OUT, FaultError, Remedy
from jagfeed._files.paths import File
from jagfeed._files.source import BLOCK_BYTES, Block, Chosen, Part, is_needed

_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
_LONG_INTEGER = re.compile(rb"(?<![\d.])\d{16,}(?![\d.eE])")
_BLANK = b" \t\r\xef\xbb\xbf"  # With a byte-order mark.


def read(file: File, chosen: Chosen) -> Iterator[Part]:
    parser = _Parser(chosen)
    with file.open() as stored:
        codec = _CODECS.get(file.name.rpartition(".")[2].lower())
        stream = io.BufferedReader(pa.CompressedInputStream(stored, codec) if codec else stored)
        line, position = 1, 0
        while text := stream.read(BLOCK_BYTES // 2) + stream.readline():
            yield parser.part(text, line, weight=-position + (position := stored.tell()))
            line += text.count(b"\n")


class _Parser:
    """Threads share it. The types that it remembers only save time."""

    def __init__(self, chosen: Chosen) -> None:
        self._chosen = chosen
        self._options = pj.ParseOptions()

    def part(self, text: bytes, first_line: int, weight: float) -> Part:
        whole = pj.ReadOptions(use_threads=False, block_size=len(text) + 1)
        try:
            table = pj.read_json(pa.BufferReader(text), whole, self._options)
        except pa.ArrowInvalid:
            table = None
        if table is None or any(
            _may_be_misread(column, text)
            for name, column in zip(table.column_names, table.columns, strict=True)
            if is_needed(name, self._chosen)
        ):
            table = self._parse_slowly(text, first_line)
        yield Block(table, weight, line_of=partial(_line_of, text, first_line))

    def _parse_slowly(self, text: bytes, first_line: int) -> pa.Table:
        lines = [*_lines(text, first_line)]
        rows = [_parse_line(line, row, number) for row, (number, line) in enumerate(lines)]
        keys = dict.fromkeys(chain.from_iterable(rows))
        columns = {}
        for name in self._chosen or keys:
            if name in keys or any(is_needed(key, [name]) for key in keys):
                values = [_member(row, name) for row in rows]
                if (array := _array(values)) is None:
                    raise _blame(name, values, [number for number, _ in lines])
                columns[name] = array
        table = pa.table(columns) if columns else pa.table({"": pa.nulls(len(rows))}).select([])
        if keys.keys() >= set(self._chosen):
            others = "ignore" if self._chosen else "infer"
            self._options = pj.ParseOptions(table.schema, unexpected_field_behavior=others)
        return table


def _may_be_misread(array: Any, text: bytes) -> bool:
    """pyarrow reads text as a time if it can, and a large integer as a float if it must."""
    if isinstance(array, pa.ChunkedArray):
        return any(_may_be_misread(chunk, text) for chunk in array.chunks)
    if isinstance(array, pa.ListArray):
        return _may_be_misread(array.values, text)
    if isinstance(array, pa.StructArray):
        return any(_may_be_misread(member, text) for member in array.flatten())
    if isinstance(array, pa.DoubleArray):
        large = (np.abs(array.to_numpy(zero_copy_only=False)) >= 2**53).any()
        return bool(large and _LONG_INTEGER.search(text))
    return isinstance(array, pa.TimestampArray)


def _lines(text: bytes, first_line: int) -> Iterator[tuple[int, bytes]]:
    return ((n, line) for n, line in enumerate(text.split(b"\n"), first_line) if line.strip(_BLANK))


def _line_of(text: bytes, first_line: int, row: int) -> int:
    numbers = [number for number, _ in _lines(text, first_line)]
    return numbers[min(row, len(numbers) - 1)]


def _parse_line(line: bytes, row: int, number: int) -> dict[str, Any]:
    try:
        value = json.loads(line.decode("utf-8-sig"), object_pairs_hook=_object, parse_float=_float)
    except UnicodeError:
        problem = "it is not UTF-8; save the file in that encoding"
    except json.JSONDecodeError as error:
        problem = f"it is not one whole JSON object: {error.msg} at character {error.pos + 1}"
        problem += "; the file may be UTF-16, and must be UTF-8" if b"\0" in line else ""
    except (ValueError, RecursionError) as error:
        problem = str(error)
    else:
        if isinstance(value, dict):
            return value
        problem = f"each line must be a JSON object, not {reprlib.repr(value)}"
    raise FaultError(problem, row=row, line=number)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"key {max(keys, key=keys.count)!r} appears twice")
    return members


def _float(text: str) -> float:
    if math.isinf(value := float(text)):
        raise ValueError(f"{text} does not fit float64")
    return value


def _member(value: Any, name: str) -> Any:
    if not isinstance(value, dict):
        return None
    if name in value:
        return value[name]
    outer = next((key for key in value if name.startswith(f"{key}.")), None)
    return None if outer is None else _member(value[outer], name[len(outer) + 1 :])


def _array(values: list[Any]) -> pa.Array | None:
    """None unless one type holds them all exactly."""
    try:
        kind = _type(values)
        return pa.array(_exact_floats(values) if "double" in str(kind) else values, kind)
    except (LookupError, ValueError, OverflowError, RecursionError):
        return None


def _exact_floats(value: Any) -> Any:
    """pyarrow refuses any large integer as a float, even one that loses nothing."""
    if isinstance(value, list):
        return [*map(_exact_floats, value)]
    return float(value) if isinstance(value, int) and float(value) == value else value


def _type(values: list[Any]) -> pa.DataType:
    kinds = frozenset(map(type, values)) - {type(None)}
    if kinds == {list}:
        return pa.list_(_type([*chain.from_iterable(filter(None, values))]))
    if kinds == {int}:
        return pa.int64() if max(filter(None, values), default=0) < 2**63 else pa.uint64()
    if float in kinds and kinds <= {int, float}:
        return pa.float64()
    return {(): pa.null(), (bool,): pa.bool_(), (str,): pa.string()}[tuple(kinds)]


def _blame(name: str, values: list[Any], lines: list[int]) -> FaultError:
    row = bisect.bisect(range(len(values)), False, key=lambda n: _array(values[: n + 1]) is None)
    value, remedies = values[row], [LEAVE_OUT]
    if isinstance(value, dict):
        problem = "jagfeed has no type for an object"
        remedies[:0] = [Remedy("columns", "to choose a member", f"{name}.{k}") for k in value][:1]
    else:
        earlier = next(filter(None, values[:row]), None)
        alone = _array([value]) is None
        others = "" if alone else f" and earlier rows such as {reprlib.repr(earlier)}"
        problem = f"no one type holds {reprlib.repr(value)}{others} exactly"
    return FaultError(problem, *remedies, column=name, row=row, line=lines[row])
