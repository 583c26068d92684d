"""Keeps the code of each instruction set out of the objects of the others.

A linker keeps one copy of each inline function, template and virtual table, and gives it to all.
So where objects for different instruction sets both have one, each set's copy gets a name of its
own. The plainest set keeps the name, or the C++ library does if it has a copy too.

As a program, this prints the options of the group that its second argument names.
"""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from link_inputs import TOOLS, Input, tool

VIRTUAL_TABLES = ("_ZTV", "_ZTT", "_ZTC")


class InstructionSet(NamedTuple):
    """The plainest sorts first."""

    size: int
    macros: tuple[str, ...]
    # A pragma can choose any set, so each group that has one counts as a set of its own.
    group_with_pragma: str


BASELINE = InstructionSet(0, (), "")


class Group(NamedTuple):
    """A row of instruction_sets.json."""

    name: str
    objects: str  # The start of their paths.
    tables: list[str]
    flags: list[list[str]]  # Those of each table, if they differ.
    pragma: bool
    is_binding: bool

    def common_flags(self) -> list[str]:
        """Without those that enable what one of the tables may not use."""
        flags = list(dict.fromkeys(flag for own in self.flags for flag in own))
        if len(self.flags) == 1:
            return self.flags[0]
        allowed = frozenset.intersection(*(added_macros(own) for own in self.flags))
        return [flag for flag in flags if added_macros([flag]) <= allowed]

    def instruction_set(self) -> InstructionSet:
        macros = tuple(sorted(added_macros(self.common_flags())))
        return InstructionSet(len(macros), macros, self.name if self.pragma else "")


@cache
def macros_under(*flags: str) -> frozenset[str]:
    """Empty if GCC refuses the flags, as it does those for a GPU."""
    command = [f"{TOOLS}g++", *flags, "-dM", "-E", "-x", "c", "/dev/null"]
    listing = subprocess.run(command, check=False, capture_output=True, text=True).stdout
    return frozenset(line.split()[1] for line in listing.splitlines())


def added_macros(flags: list[str]) -> frozenset[str]:
    return frozenset(
        filter(str.isupper, macros_under(*filter(macros_under, flags)) - macros_under())
    )


def read_groups() -> list[Group]:
    return [Group(**row) for row in json.loads(Path(__file__).with_suffix(".json").read_text())]


def by_instruction_set(
    objects: list[Input], groups: list[Group]
) -> dict[InstructionSet, list[Input]]:
    """The plainest come first, so that shared data points into them and is set up by them."""
    sets: dict[InstructionSet, list[Input]] = {}
    for file in objects:
        own = [group for group in groups if file.word.startswith(group.objects)]
        if len({group.instruction_set().macros for group in own}) > 1:
            tables = ", ".join(f"[{table}]" for group in own for table in group.tables)
            raise SystemExit(
                f"error: -fgpu-rdc joins the host code of {tables}, whose instruction sets differ\n"
                "hint: give them the same -m options, or move the wider code to a .cpp file"
            )
        found = max((group.instruction_set() for group in own), default=BASELINE)
        sets.setdefault(found, []).append(file)
    return dict(sorted(sets.items()))


def required_macros(groups: list[Group]) -> set[str]:
    """What the library needs of any CPU: all that its binding does, or else every table."""
    by_table: dict[str, set[str]] = {}
    for group in [group for group in groups if group.is_binding] or groups:
        for table in group.tables:
            by_table.setdefault(table, set()).update(group.instruction_set().macros)
    return set.intersection(*by_table.values())


def defined_in(path: str | Path) -> dict[str, str]:
    """Each symbol's kind, as nm gives it."""
    table = ["--dynamic", "--without-symbol-versions"] if ".so" in Path(path).suffixes else []
    listing = tool("nm", "--defined-only", "--portability", "--quiet", *table, path)
    rows = (line.split() for line in listing.splitlines())
    return {row[0]: row[1] for row in rows if len(row) > 1}


def needs_own_name(name: str, kind: str, runtime: set[str], plainer: set[str]) -> bool:
    # "n" names a group of constructors or destructors, of which the linker keeps one too.
    is_code = kind in "Wn" or (kind == "V" and name.startswith(VIRTUAL_TABLES))
    return is_code and (kind == "n" or name in runtime or name in plainer)


def separate(sets: dict[InstructionSet, list[Input]], runtime: set[str]) -> None:
    symbols = {file: defined_in(file.path) for files in sets.values() for file in files}
    # An ordinary definition is the author's choice for everyone.
    ordinary = {name for table in symbols.values() for name, kind in table.items() if kind == "T"}
    plainer: set[str] = set()
    for number, (instruction_set, files) in enumerate(sets.items()):
        for file in files if instruction_set != BASELINE else ():
            own = symbols[file]
            names = {
                name
                for name, kind in own.items()
                if name not in ordinary and needs_own_name(name, kind, runtime, plainer)
            }
            # A function with several versions shares its resolver's group.
            names |= {name for name in own if own[name] == "i" and f"{name}.resolver" in names}
            file.rename({name: f"{name}.isa.{number}" for name in names})
        for file in files:
            plainer |= {name for name, kind in symbols[file].items() if kind in "WV"}


if __name__ == "__main__":
    (named,) = (group for group in read_groups() if group.name == sys.argv[2])
    print(";".join(named.common_flags()), end="")
