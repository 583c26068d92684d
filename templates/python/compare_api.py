"""Says how the public API differs within pairs of packages: TREES PAIRS OUTPUT."""

import ast
import json
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from public_api import Api, Function, Package


@dataclass
class Parameter:
    name: str
    position: int | None
    by_keyword: bool
    default: str | None


def parameters(function: Function) -> dict[str, Parameter]:
    """By what a call depends on: the name, or the position if the name cannot be used."""
    arguments = function.args
    ordered = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(ordered) - len(arguments.defaults)) + arguments.defaults
    found = {}
    for index, (argument, default) in enumerate(
        zip(ordered + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True)
    ):
        by_keyword = index >= len(arguments.posonlyargs)
        found[argument.arg if by_keyword else str(index)] = Parameter(
            argument.arg,
            index if index < len(ordered) else None,
            by_keyword,
            ast.unparse(default) if default else None,
        )
    for stars, rest in (("*", arguments.vararg), ("**", arguments.kwarg)):
        if rest:
            found[stars] = Parameter(stars + rest.arg, None, False, "()")
    return found


def compare_functions(name: str, old: Function, new: Function) -> tuple[list[str], list[str]]:
    broken, added = [], []
    unmatched = parameters(new)
    for key, was in parameters(old).items():
        if key.isdigit():
            key = next((k for k, p in unmatched.items() if p.position == was.position), key)
        now = unmatched.pop(key, None)
        subject = f"the parameter {was.name} of {name}"
        if now is None:
            broken.append(f"{subject} is gone")
        elif was.position not in (None, now.position):
            broken.append(f"{subject} has moved")
        elif was.default not in (None, now.default):
            change = f"defaults to {now.default}" if now.default else "has no default"
            broken.append(f"{subject} {change}, where it was {was.default}")
        elif (was.position, was.by_keyword) != (now.position, now.by_keyword):
            added.append(f"{subject} can be passed in a new way")
        elif was.default != now.default:
            added.append(f"{subject} has become optional")
    for now in unmatched.values():
        if now.default is None:
            broken.append(f"{name} requires the new parameter {now.name}")
        elif old.args.vararg and now.position is not None:
            broken.append(f"the new parameter {now.name} of {name} takes from its *args")
        else:
            added.append(f"{name} has the new parameter {now.name}")
    if type(old) is not type(new):
        broken.append(f"{name} has changed between async and plain")
    return broken, added


def only_in(first: Api, second: Api) -> list[str]:
    """Leaves out the members of what is itself missing, or whose members cannot be seen."""
    return [
        name
        for name in first
        if name not in second
        and ("." not in name or second.get(name.rpartition(".")[0]) in ("class", "module"))
    ]


@cache
def read(root: Path) -> tuple[Api, list[str]]:
    package = Package(root)
    return package.api(), package.doubts


def compare(old_root: Path, new_root: Path) -> dict[str, list[str]]:
    (old, old_doubts), (new, new_doubts) = read(old_root), read(new_root)
    # A side that could not be read in full may well have the names that it seems to lack.
    broken = [] if new_doubts else [f"{name} is gone" for name in only_in(old, new)]
    added = [] if old_doubts else [f"{name} is new" for name in only_in(new, old)]
    doubts = old_doubts + new_doubts
    for name in filter(new.__contains__, old):
        was, now = old[name], new[name]
        if isinstance(was, Function) and isinstance(now, Function):
            more_broken, more_added = compare_functions(name, was, now)
            broken += more_broken
            added += more_added
        elif was != now and "value" in (was, now):
            doubts.append(f"the shape of {name} is known on one side only")
        elif was != now:
            kinds = [kind if isinstance(kind, str) else "function" for kind in (was, now)]
            broken.append(f"{name} was a {kinds[0]} and is a {kinds[1]}")
    return {"incompatible": broken, "added": added, "doubts": doubts}


def main() -> None:
    trees, pairs, output = map(Path, sys.argv[1:])
    results = {
        variant: compare(trees / old, trees / new)
        for variant, (old, new) in json.loads(pairs.read_text()).items()
    }
    output.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
