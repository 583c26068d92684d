"""Lets a modern GCC link for manylinux_2_28.

The layer's packages are the oldest libstdc++ and libgcc_s that the policy allows. What the compiler
needs beyond them has to be linked statically. But a member of libstdc++.a also defines old symbols,
and a private copy of a stream, a locale facet's id or the terminate handler would clash with the
one that Torch uses. So every symbol that the old shared library has is turned into a reference to
it, and only the newer code remains.
"""

import shutil
import struct
import subprocess
from pathlib import Path

GCC = Path("/opt/kbuild/gcc")
BINUTILS = "/bin/x86_64-conda-linux-gnu-"

SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
SHT_SYMTAB = 2
STB_LOCAL = 0
STB_GLOBAL = 1


def tool(name: str, *arguments: str | Path, cwd: Path | None = None) -> bytes:
    command: list[str | Path] = [BINUTILS + name, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=cwd).stdout


def exported_symbols(library: Path) -> set[bytes]:
    names = tool("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    return {name.partition(b"@@")[0] for name in names if b"@@" in name}


def undefine(member: Path, names: set[bytes]) -> None:
    """No binutils tool can turn a definition into a reference."""
    data = bytearray(member.read_bytes())
    (table_offset,) = struct.unpack_from("<Q", data, 0x28)
    (count,) = struct.unpack_from("<H", data, 0x3C)
    sections = [
        SECTION_HEADER.unpack_from(data, table_offset + index * SECTION_HEADER.size)
        for index in range(count)
    ]
    for _, kind, _, _, offset, size, link, *_ in sections:
        if kind != SHT_SYMTAB:
            continue
        strings = sections[link][4]
        for position in range(offset, offset + size, SYMBOL.size):
            name, info, _, section, _, _ = SYMBOL.unpack_from(data, position)
            text = bytes(data[strings + name : data.index(0, strings + name)])
            if section != 0 and info >> 4 != STB_LOCAL and text in names:
                SYMBOL.pack_into(data, position, name, STB_GLOBAL << 4 | info & 0xF, 0, 0, 0, 0)
    member.write_bytes(data)


def extract_members(archive: Path) -> list[Path]:
    """Members can share a name, so each gets a folder."""
    names = tool("ar", "t", archive).decode().split()
    members = []
    for index, name in enumerate(names):
        folder = Path("/tmp/members", str(index))
        folder.mkdir(parents=True)
        tool("ar", "xN", str(names[: index + 1].count(name)), archive, name, cwd=folder)
        members.append(folder / name)
    return members


def main() -> None:
    old = Path("/tmp/old")
    old.mkdir()
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        shutil.copy(Path("lib", name), old / name)
    for entry in Path().iterdir():
        shutil.rmtree(entry)
    shutil.copytree(old, "lib")

    shared = exported_symbols(old / "libstdc++.so.6")
    members = extract_members(min(GCC.rglob("libstdc++.a")))
    for member in members:
        undefine(member, shared)
    tool("ar", "qcD", "lib/libstdc++_newer.a", *members)
    tool("strip", "--strip-debug", "-D", "lib/libstdc++_newer.a")
    tool("ranlib", "-D", "lib/libstdc++_newer.a")


if __name__ == "__main__":
    main()
