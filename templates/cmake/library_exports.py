"""Makes a [library] and the program that is linked with it agree on their variables.

A program gets its own copy of each exported variable that it uses, so the library must look the
name up. It would then also find `daylight` in the C library. So it looks up `daylight.libdemo_so`,
of which `daylight` is a weak alias: a linker moves both names to the copy, as for `environ`.

Inline state is the program's too if a header that the library ships may define it.
"""

from link_inputs import LOCAL, OBJECT, WEAK, ElfFile, Input, Symbol, members_of
from shared_state import inline_state, with_guards

# By which code reaches a variable without the GOT: PC32 for x86-64, and the three for aarch64.
DIRECT_RELOCATIONS = {2, 273, 274, 275}


def exported_variables(files: list[ElfFile]) -> dict[str, Symbol]:
    """Without those that an object hides, or that assembly reaches where they lie."""
    variables = {
        symbol.name: symbol
        for file in files
        for symbol in file.symbols
        if symbol.kind == OBJECT
        and (symbol.section or symbol.is_common)
        and symbol.binding != LOCAL
        and not file.sections[symbol.section].is_in_group
        and not symbol.name.startswith(("__", "_ZT"))
    }
    for file in files:
        pinned = [symbol for symbol in file.symbols if not symbol.is_visible]
        for index, section in enumerate(file.sections):
            if section.is_code and file.names & variables.keys():
                rows = file.relocations(index)
                pinned += [row.symbol for row in rows if row.kind in DIRECT_RELOCATIONS]
        for symbol in pinned:
            if symbol.binding != LOCAL:
                variables.pop(symbol.name, None)
    return variables


def rename_with_aliases(file: Input, renamed: dict[str, str], strong: set[str]) -> None:
    own = {
        symbol.name: (member.sections[symbol.section].name, symbol.value, symbol.size)
        for member in file.members
        for symbol in member.definitions
        # The alias must go with the definition that the link picks.
        if symbol.name in renamed and (symbol.binding != WEAK or symbol.name not in strong)
    }
    file.rename(renamed)
    if own:
        file.objcopy([f"--add-symbol={x}={own[x][0]}:{own[x][1]},weak,object" for x in own])
        aliases = [symbol for symbol in file.members[0].definitions if symbol.name in own]
        for alias in aliases:
            alias.size = own[alias.name][2]
        file.save(aliases)


def share_with_program(inputs: list[Input], soname: str, headers: list[str]) -> set[str]:
    """Gives the names that a program may define in the library's place."""
    files = members_of(inputs)
    names = set()
    if headers and (state := inline_state(files)):
        from header_state import spelled_by

        names = with_guards(files, spelled_by(headers, set(state)))
    variables = exported_variables(files)
    suffix = "".join(letter if letter.isalnum() else "_" for letter in soname)
    renamed = {name: f"{name}.{suffix}" for name, one in variables.items() if not one.is_common}
    strong = {one.name for file in files for one in file.definitions if one.binding != WEAK}
    for file in inputs:
        rename_with_aliases(file, renamed, strong)
    return names | {renamed.get(name, name) for name in variables}
