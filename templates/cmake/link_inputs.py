"""The objects and archives of a link: their symbols, and edited copies of them.

Every link runs this, and the toolchain's Python compiles each module that it imports anew. So this
file, shared_state.py and link_objects.py import pathlib, re and the like only on their rare paths.
"""

# ruff: noqa: PTH102, PTH103, PTH119, PTH123, PTH208
import os
import struct
import sys

# The start of the paths of the compilers and binutils that go with the link.
TOOLS = next(word for word in sys.argv if word.endswith("-g++")).removesuffix("g++")
SCRATCH = "link.tmp"

SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")
SHT_SYMTAB, SHT_RELA, SHT_DYNSYM, SHT_SYMTAB_SHNDX = 2, 4, 11, 18
SHF_WRITE, SHF_EXECINSTR, SHF_GROUP = 0x1, 0x4, 0x200
SHN_LORESERVE, SHN_COMMON, SHN_XINDEX = 0xFF00, 0xFFF2, 0xFFFF
LOCAL, GLOBAL, WEAK, UNIQUE = 0, 1, 2, 10
OBJECT, FUNCTION, SECTION_SYMBOL, TLS = 1, 2, 3, 6


def tool(name: str, *arguments: object, text: str | None = None) -> str:
    import subprocess

    command = [TOOLS + name, *map(str, arguments)]
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, input=text, encoding="latin-1"
    ).stdout


def read(path: str, offset: int = 0, size: int = -1) -> bytes:
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)


def scratch_path(name: str) -> str:
    """In a folder of its own, so that a copy keeps its name, which the linker may record."""
    os.makedirs(SCRATCH, exist_ok=True)
    folder = f"{SCRATCH}/{len(os.listdir(SCRATCH))}"
    os.mkdir(folder)
    return f"{folder}/{os.path.basename(name)}"


def scratch_file(name: str, content: bytes) -> str:
    with open(path := scratch_path(name), "wb") as file:
        file.write(content)
    return path


def option_file(words: list[str]) -> str:
    """An argument that GCC and the binutils replace by these, however many they are."""
    escaped = (word.replace("\\", "\\\\").replace('"', '\\"') for word in words)
    return "@" + scratch_file("options", os.fsencode("".join(f'"{word}"\n' for word in escaped)))


def text_at(strings: bytes, offset: int) -> str:
    return os.fsdecode(strings[offset : strings.index(0, offset)])


class Section:
    def __init__(self, row: tuple[int, ...], start: int, strings: bytes) -> None:
        name, self.kind, flags, _, offset, self.size, self.link, self.info, _, _ = row
        self.name = text_at(strings, name)
        self.offset = start + offset
        self.is_code = bool(flags & SHF_EXECINSTR)
        self.is_writable = bool(flags & SHF_WRITE) and not self.name.startswith(".data.rel.ro")
        # The linker keeps one section of each group.
        self.is_in_group = bool(flags & SHF_GROUP)


class Symbol:
    def __init__(self, row: tuple[int, ...], place: int, strings: bytes) -> None:
        name, info, other, section, self.value, self.size = row
        self.name = text_at(strings, name)
        self.binding, self.kind = info >> 4, info & 0xF
        self.is_visible = other & 3 == 0
        self.is_common = section == SHN_COMMON
        self.section = section if section < SHN_LORESERVE else 0  # 0 if it is in none.
        self.place = place  # Of its entry in the file.


class Relocation:
    def __init__(self, row: tuple[int, ...], symbols: list[Symbol]) -> None:
        self.offset, self.kind, index, self.addend = row
        self.symbol = symbols[index]


class ElfFile:
    """An object, a shared library, or the member of an archive that starts at `start`."""

    def __init__(self, path: str, start: int = 0) -> None:
        self.path = path
        kind, table, count, names = struct.unpack("<16xH22xQ12xHH", read(path, start, 64))
        # With very many sections, these two numbers are in the first one's header.
        first = SECTION.unpack(read(path, start + table, SECTION.size))
        headers = read(path, start + table, (count or first[5]) * SECTION.size)
        rows = list(SECTION.iter_unpack(headers))
        *_, offset, size = rows[first[6] if names == SHN_XINDEX else names][:6]
        strings = read(path, start + offset, size)
        self.sections = [Section(row, start, strings) for row in rows]
        self.symbols = self._read_symbols(SHT_SYMTAB if kind == 1 else SHT_DYNSYM)
        self.definitions = [one for one in self.symbols if one.binding != LOCAL and one.section]
        # All that it defines for others, or needs from them.
        self.names = {one.name for one in self.symbols if one.binding != LOCAL}

    def content(self, section: Section) -> bytes:
        return read(self.path, section.offset, section.size)

    def _read_symbols(self, kind: int) -> list[Symbol]:
        by_kind = {section.kind: section for section in self.sections}
        if not (table := by_kind.get(kind)):
            return []
        strings = self.content(self.sections[table.link])
        rows = enumerate(SYMBOL.iter_unpack(self.content(table)))
        symbols = [Symbol(row, table.offset + at * SYMBOL.size, strings) for at, row in rows]
        if large := by_kind.get(SHT_SYMTAB_SHNDX):
            for symbol, index in zip(
                symbols, memoryview(self.content(large)).cast("I"), strict=True
            ):
                symbol.section = index or symbol.section
        return symbols

    def relocations(self, section: int) -> list[Relocation]:
        return [
            Relocation(row, self.symbols)
            for table in self.sections
            if table.kind == SHT_RELA and table.info == section
            for row in RELOCATION.iter_unpack(self.content(table))
        ]


class Input:
    """An object or an archive, under the word by which the command names it."""

    def __init__(self, word: str, path: str) -> None:
        self.word = word
        self.replace(path)
        self.argument = word

    def replace(self, path: str) -> None:
        self.path = self.argument = path
        starts = [0]
        if read(path, 0, 8) == b"!<arch>\n":
            starts = [int(row.split()[-1], 16) for row in tool("ar", "tO", path).splitlines()]
        self.members = [ElfFile(path, at) for at in starts if read(path, at, 4) == b"\x7fELF"]

    def objcopy(self, options: list[str]) -> None:
        copy = scratch_path(self.path)
        tool("objcopy", option_file(options), self.path, copy)
        self.replace(copy)

    def rename(self, names: dict[str, str]) -> None:
        own = {symbol.name for member in self.members for symbol in member.symbols}
        if found := sorted(own & names.keys()):
            self.objcopy([f"--redefine-sym={old}={names[old]}" for old in found])

    def save(self, symbols: list[Symbol]) -> None:
        """For a change to their bindings or sizes, which objcopy cannot make."""
        if not symbols:
            return
        data = bytearray(read(self.path))
        for symbol in symbols:
            data[symbol.place + 4] = symbol.binding << 4 | symbol.kind
            struct.pack_into("<Q", data, symbol.place + 16, symbol.size)
        self.path = self.argument = scratch_file(self.path, bytes(data))


def members_of(inputs: list[Input]) -> list[ElfFile]:
    return [member for file in inputs for member in file.members]
