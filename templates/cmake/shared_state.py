"""Decides which inline state a library shares with the rest of the process.

Inline state is what a header defines, as in `inline Config& config() { static Config one; ... }`.
The link binds every name to the library's own definition, so that nothing in the process can
replace it, and two builds share nothing. These are the exceptions that C++ asks for:

- What Torch's headers define is one object with Torch's, and likewise for a linked library.
- The modules of an extension share the rest, under names that end in a hash of the whole build.

Both get the GNU-unique binding, by which the loader picks one definition for the process.
"""

# ruff: noqa: PTH112
import os

from link_inputs import OBJECT, TLS, UNIQUE, WEAK, ElfFile, Input, members_of, read

TORCH_NAMESPACES = {"at", "c10", "c10d", "caffe2", "torch"}


def split_name(mangled: str) -> tuple[list[str], str]:
    """The plain names that start a mangled one, outermost first, and what follows them."""
    rest = mangled.removeprefix("_Z").lstrip("Z").removeprefix("N").lstrip("rVKRO")
    names = []
    while digits := len(rest) - len(rest.lstrip("0123456789")):
        end = digits + int(rest[:digits])
        names.append(rest[digits:end])
        # "B" starts an ABI tag.
        rest = rest[end:].removeprefix("B")
    return names, rest


def is_of_cxx(name: str) -> bool:
    """Virtual tables, type information and the C++ library's constants need no sharing."""
    names, rest = split_name(name)
    is_in_std = names[0] == "__gnu_cxx" if names else rest.startswith(("S", "T"))
    return name.startswith("_Z") and is_in_std


def is_in_torch_namespace(name: str) -> bool:
    return name.startswith("_Z") and not TORCH_NAMESPACES.isdisjoint(split_name(name)[0][:1])


def owner_of(name: str) -> str:
    """A guard goes with its variable, and so does a temporary that a reference is bound to."""
    if not name.startswith(("_ZGV", "_ZGR")):
        return name
    owner = name[4:].removesuffix("_") if name.startswith("_ZGR") else name[4:]
    names, rest = split_name(owner)
    # A variable outside of any scope has no mangled name.
    return names[0] if owner[0].isdigit() and len(names) == 1 and not rest else "_Z" + owner


def inline_state(files: list[ElfFile]) -> dict[str, bool]:
    """By the name of each such variable, whether it can change."""
    state: dict[str, bool] = {}
    registered: set[str] = set()
    for file in files:
        own = {
            symbol.name: file.sections[symbol.section].is_writable
            for symbol in file.definitions
            if symbol.kind in (OBJECT, TLS)
            and symbol.is_visible
            and file.sections[symbol.section].is_in_group
            and owner_of(symbol.name) == symbol.name
            and not is_of_cxx(symbol.name)
        }
        # A GPU runtime knows each library's kernels and device variables by such a host address.
        if own and file.names & {"__hipRegisterFunction", "__hipRegisterVar", "__cudaRegisterVar"}:
            for section in file.sections:
                if section.name.startswith(".rodata"):
                    registered.update(os.fsdecode(file.content(section)).split("\0"))
        state |= own
    return {name: state[name] for name in state.keys() - registered}


def in_torch_headers(names: set[str], torch: str) -> set[str]:
    if not names:
        return set()
    from header_state import defined_by

    folders = (row for row in os.walk(f"{torch}/include") if not row[0].endswith("/ops"))
    return defined_by([f"{at}/{x}" for at, _, files in folders for x in files], names)


def torch_state(state: dict[str, bool], torch: str) -> set[str]:
    """A namespace alone does not tell, since kernels put code of their own in at::native."""
    names = {os.fsencode(name) for name, can_change in state.items() if can_change}
    if not names or not os.path.isdir(f"{torch}/include"):
        return set()
    exported = {
        os.fsdecode(name)
        for folder, _, files in os.walk(f"{torch}/symbols")
        for file in files
        for name in names.intersection(read(f"{folder}/{file}").splitlines())
    }
    in_namespace = set(filter(is_in_torch_namespace, map(os.fsdecode, names)))
    found = exported & in_namespace
    # Some of Torch's libraries have no list. A template's arguments may be the kernel's own types.
    unlisted = {name for name in in_namespace - found if not split_name(name)[1].startswith("I")}
    return found | in_torch_headers(exported - found | unlisted, torch)


def with_guards(files: list[ElfFile], variables: set[str]) -> set[str]:
    return {
        name for file in files if variables for name in file.names if owner_of(name) in variables
    }


def share_inline_state(
    inputs: list[Input], libraries: list[ElfFile], torch: str, suffix: str
) -> set[str]:
    """Gives the names that are now shared. `suffix` is empty unless there are other modules."""
    files = members_of(inputs)
    state = inline_state(files)
    foreign = torch_state(state, torch)
    for library in libraries:
        foreign |= state.keys() & library.names
    own = state.keys() - foreign if suffix else set()
    # What else Torch's headers hold are constants, and caches for the kernel's types.
    doubtful = set(filter(is_in_torch_namespace, own))
    own -= doubtful
    variables = {name for name in doubtful if state[name]}
    own |= variables - in_torch_headers(variables, torch)
    renamed = {name: f"{name}.{suffix}" for name in with_guards(files, own)}
    shared = with_guards(files, foreign) | set(renamed.values())
    for file in inputs:
        file.rename(renamed)
        # A prebuilt object has that binding for all of its state.
        changed = [
            symbol
            for member in file.members
            for symbol in member.definitions
            if (symbol.name in shared) != (symbol.binding == UNIQUE)
        ]
        for symbol in changed:
            symbol.binding = UNIQUE if symbol.name in shared else WEAK
        file.save(changed)
    return shared
