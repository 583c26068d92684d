"""Runs a link on edited copies of its objects, so that the library means what C++ says.

shared_state.py, library_exports.py, instruction_sets.py and load_time_code.py explain the edits.
"""

# ruff: noqa: PTH110, PTH113, PTH117, PTH119
import os
import sys

from link_inputs import (
    TOOLS,
    ElfFile,
    Input,
    members_of,
    option_file,
    read,
    scratch_file,
    scratch_path,
    tool,
)
from shared_state import share_inline_state

PROJECT = __file__.rsplit("/", 2)[0]
TOOLCHAIN = TOOLS.rsplit("/", 3)[0]
# The toolchain's archives, whose symbols stay hidden even if those of a prebuilt one cannot.
OWN_ARCHIVES = (
    "libstdc++_newer.a:libgcc.a:libcudadevrt.a:libc_nonshared.a:libpthread_nonshared.a:"
    "libmvec_nonshared.a"
)


def lines_of(path: str) -> list[str]:
    """Empty if this project has no such file."""
    path = f"{PROJECT}/{path}"
    return os.fsdecode(read(path)).splitlines() if os.path.exists(path) else []


def words_in(argument: str) -> list[str]:
    if not argument.startswith("@"):
        return [argument]
    import shlex

    return shlex.split(os.fsdecode(read(argument[1:])))


def files_named_in(command: list[str]) -> dict[str, str]:
    """The project's objects and libraries, and TVM-FFI's, by the word that names each."""
    folders = [word[2:] for word in command if word.startswith("-L")]
    files: dict[str, str] = {}
    for index, word in enumerate(command):
        paths = [f"{folder}/{word[3:]}" for folder in folders] if word.startswith("-l:") else [word]
        for path in paths if command[index - 1] != "-o" else ():
            is_input = path.endswith((".o", ".a", ".so")) or ".so." in os.path.basename(path)
            is_of_toolchain = path.startswith(f"{TOOLCHAIN}/") and "/libtvm_ffi" not in path
            if is_input and not is_of_toolchain and os.path.isfile(path):
                files.setdefault(word, path)
    return files


def with_machine_code(objects: list[Input]) -> list[Input]:
    """Those from -flto hold none, and no symbols to edit. They become one object that does."""
    lto = [
        file
        for file in objects
        if any(x.name.startswith(".gnu.lto_") for one in file.members for x in one.sections)
    ]
    if lto:
        joined = scratch_path(lto[0].path)
        options = "-r", "-nostdlib", "-fPIC", "-flto=1", "-flinker-output=nolto-rel"
        tool("g++", *options, option_file([file.path for file in lto]), "-o", joined)
        lto[0].replace(joined)
    return [file for file in objects if file not in lto[1:]]


def apart_by_instruction_set(
    objects: list[Input], command: list[str], exports_are_used: bool
) -> list[Input]:
    from instruction_sets import (
        by_instruction_set,
        defined_in,
        read_groups,
        required_macros,
        separate,
    )
    from load_time_code import guard_initialisers

    groups = read_groups()
    sets = {one: with_machine_code(own) for one, own in by_instruction_set(objects, groups).items()}
    runtime = {name for word in command if "/libstdc++" in word for name in defined_in(word)}
    separate(sets, runtime)
    return guard_initialisers(sets, required_macros(groups), runtime, exports_are_used)


def option_for_program(objects: list[Input], soname: str, *headers: str) -> str:
    """It stands in place of -Bsymbolic, and binds all names but those that it lists."""
    from library_exports import share_with_program

    names = share_with_program(objects, soname, [f"{PROJECT}/src/{path}" for path in headers])
    listing = "{" + "".join(f'"{name}";' for name in sorted(names)) + "};"
    return f"-Wl,--dynamic-list={scratch_file('names', os.fsencode(listing))}" if names else ""


def edited(command: list[str]) -> list[str]:
    files = files_named_in(command)
    inputs = [Input(word, path) for word, path in files.items() if path.endswith((".o", ".a"))]
    prebuilt = [file for file in inputs if os.path.isabs(file.path)]
    objects = [file for file in inputs if file not in prebuilt]
    compiled = {file.word for file in objects}
    library = lines_of("cmake/library_exports.txt")
    if lines_of("cmake/instruction_sets.json"):
        objects = apart_by_instruction_set(objects, command, exports_are_used=bool(library))
    else:
        objects = with_machine_code(objects)

    changes = {}
    if library:
        changes["-Wl,-Bsymbolic"] = option_for_program(objects, *library)
    else:
        linked = [ElfFile(path) for path in files.values() if not path.endswith((".o", ".a"))]
        suffix = "".join(lines_of("generated/state_suffix.txt"))
        shared = share_inline_state(objects + prebuilt, linked, f"{TOOLCHAIN}/torch", suffix)
        if any(shared & member.names for member in members_of(prebuilt)):
            changes["-Wl,--exclude-libs=ALL"] = f"-Wl,--exclude-libs={OWN_ARCHIVES}"
    changes |= {file.word: file.argument for file in prebuilt}

    first = next(index for index, word in enumerate(command) if word in compiled)
    words = [changes.get(word) or word for word in command if word not in compiled]
    return [*words[:first], *(file.argument for file in objects), *words[first:]]


if __name__ == "__main__":
    compiler, *arguments = edited([word for one in sys.argv[1:] for word in words_in(one)])
    os.execv(compiler, [compiler, option_file(arguments)])
