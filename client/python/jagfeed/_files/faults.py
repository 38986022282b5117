"""What is wrong with a source, and the option that would deal with it."""

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Remedy:
    option: str
    purpose: str
    column: str | None = None
    value: str | int | None = None

    def spell(self, command_line: bool) -> str:
        if self.column is None:
            text = f"--{self.option}" if command_line else f"{self.option}="
        elif command_line:
            argument = self.column if self.value is None else f"{self.column}={self.value}"
            text = f"--{self.option} {shlex.quote(argument) if argument.isprintable() else '...'}"
        else:
            given = [self.column] if self.value is None else {self.column: self.value}
            text = f"{self.option}={given!r}"
        return f"{text} {self.purpose}"


LEAVE_OUT = Remedy("columns", "to choose only other columns")


class FaultError(Exception):
    """Its row counts from the start of a block, since only the load knows where that is."""

    def __init__(
        self,
        problem: str,
        *remedies: Remedy,
        column: str | None = None,
        row: int | None = None,
        line: int | None = None,
    ) -> None:
        self.problem = problem
        self.remedies = remedies
        self.column = column
        self.row = row
        self.line = line

    def describe(self, first_row: int, command_line: bool) -> str:
        places = [] if self.column is None else [f"column {self.column!r}"]
        if self.row is not None:
            line = "" if self.line is None else f" (line {self.line})"
            places.append(f"row {first_row + self.row}{line}")
        advice = ", or ".join(remedy.spell(command_line) for remedy in self.remedies)
        return ": ".join([*places, self.problem]) + (f"; pass {advice}" if advice else "")
