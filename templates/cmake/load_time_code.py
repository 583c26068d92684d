"""Keeps a library loadable on a CPU that lacks the instruction set of some of its tables.

An object's static initialisers run when the library loads, and their destructors at exit, before
and after any test of the CPU. So this follows their code. If it has instructions beyond what the
library needs anyway, there are two cases:

- It sets up only the object's own data, as for `static const std::vector<int> weights(64, 3)`. Then
  it runs only on a CPU that has those instructions. No other can run the code that reads that data.
- It reaches further, as a registration does, or only a pragma allows those instructions, so that
  the same object may hold baseline code. To skip it would change the result, so the link fails.
"""

import re
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

from instruction_sets import BASELINE, InstructionSet, defined_in
from link_inputs import (
    FUNCTION,
    GLOBAL,
    LOCAL,
    SECTION_SYMBOL,
    TOOLS,
    ElfFile,
    Input,
    Relocation,
    Symbol,
    scratch_path,
    tool,
)


class Feature(NamedTuple):
    macro: str  # The compiler defines it where the feature may be used.
    test: str  # In C.


def x86_feature(name: str) -> Feature:
    name = name.replace("_", "")
    return Feature(f"__{name.upper().replace('.', '_')}__", f'__builtin_cpu_supports("{name}")')


def arm_feature(macro: str, hwcap: str) -> Feature:
    return Feature(f"__ARM_FEATURE_{macro}", f"getauxval(AT_{hwcap.split('_')[0]}) & {hwcap}")


# The features are under the assembler's names for them.
IS_X86 = "x86_64" in Path(TOOLS).name
if IS_X86:
    PLAINEST = "generic64"
    FEATURES = {
        name: x86_feature(name)
        for name in (
            *("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "lzcnt", "movbe", "bmi", "bmi2"),
            *("avx", "avx2", "fma", "f16c", "gfni", "avx_vnni", "avx512f", "avx512vl", "avx512bw"),
            *("avx512dq", "avx512cd", "avx512vbmi", "avx512_vbmi2", "avx512_vnni", "avx512_bf16"),
            *("avx512_fp16", "avx512_bitalg", "avx512_vpopcntdq"),
        )
    }
else:
    PLAINEST = "armv8-a"
    FEATURES = {
        "lse": arm_feature("ATOMICS", "HWCAP_ATOMICS"),
        "rcpc": arm_feature("RCPC", "HWCAP_LRCPC"),
        "fp16": arm_feature("FP16_VECTOR_ARITHMETIC", "HWCAP_ASIMDHP"),
        "dotprod": arm_feature("DOTPROD", "HWCAP_ASIMDDP"),
        "sve": arm_feature("SVE", "HWCAP_SVE"),
        "sve2": Feature("__ARM_FEATURE_SVE2", "getauxval(AT_HWCAP2) & 2"),
    }

CALL = re.compile(r"(notrack |bnd )?(call|bl|blr)\s")
JUMP = re.compile(r"(notrack |bnd )?(jmp|b|br)\s")
BRANCH = re.compile(r"(j\w+|b\.\w+|[ct]bn?z)\s")
TESTS_ZERO = re.compile(r"((?P<if_zero>je|b\.eq|[ct]bz)|jne|b\.ne|[ct]bnz)\s")
END = re.compile(r"(repz )?(ret|ud2|brk)")
# These do nothing on a CPU that lacks them, or are part of a test of the CPU.
HARMLESS = re.compile(r"endbr64|xgetbv|prefetch|bti|paci|auti|.*nop")
DESTRUCTOR = re.compile(r".*D[012]Ev(\..*)?$|__tcf_|__cxx_global_array_dtor")
CALLS_BACK = re.compile(r"pthread_once|GOMP_|qsort")
# Besides the C and C++ libraries, these change nothing that other objects could see.
KEEPS_TO_ITSELF = re.compile(
    r"__(cuda|hip)(Register|Unregister|Init)|__dso_handle|atexit|_GLOBAL_OFFSET_TABLE_|__cpu_|"
    r"__(aarch64|asan|ubsan|tls)_|GOMP_|omp_|.*torch(Check|InternalAssert)Fail"
)


class Place(NamedTuple):
    file: ElfFile
    section: int
    offset: int

    def symbol(self) -> Symbol | None:
        """The function or variable that it lies in."""
        return next(
            (
                one
                for one in self.file.symbols
                if one.section == self.section and 0 <= self.offset - one.value < one.size
            ),
            None,
        )


class Instruction(NamedTuple):
    text: str
    end: int
    relocations: list[Relocation]
    target: int | None  # In the same section, so that it needs no relocation.


class Guard(NamedTuple):
    """Follows an inline variable's guard to the branch that skips its initialiser."""

    steps_left: int
    is_zero: bool

    def after(self, one: Instruction) -> "Guard":
        if self.steps_left == 0 or is_transfer(one):
            return NO_GUARD
        # Unoptimised code tests whether the guard is zero, and then tests that answer.
        return Guard(self.steps_left - 1, self.is_zero != one.text.startswith(("sete", "cset")))


NO_GUARD, SET_GUARD = Guard(0, False), Guard(8, False)


def is_transfer(one: Instruction) -> bool:
    return any(kind.match(one.text) for kind in (CALL, JUMP, BRANCH))


def successors(one: Instruction, code: dict[int, Instruction], guard: Guard) -> list[int]:
    """Within the function. A jump through a table may lead anywhere in it."""
    taken = [] if one.target is None else [one.target]
    if JUMP.match(one.text):
        return taken if taken or one.relocations else list(code)
    if not BRANCH.match(one.text):
        return [] if END.match(one.text) else [one.end]
    if guard.steps_left and (test := TESTS_ZERO.match(one.text)):
        return taken if guard.is_zero == bool(test["if_zero"]) else [one.end]
    return [*taken, one.end]


@cache
def disassemble(file: ElfFile, function: Symbol) -> dict[int, Instruction]:
    section, end = file.sections[function.section].name, function.value + function.size
    bounds = f"--start-address={function.value}", f"--stop-address={end}"
    listing = tool("objdump", "-dz", "--no-show-raw-insn", "-j", section, *bounds, file.path)
    rows = [(int(at, 16), text) for at, text in re.findall(r"(?m)^ *(\w+):\t(.*)", listing)]
    ends = [at for at, _ in rows[1:]] + [end]
    relocations = [row for row in file.relocations(function.section) if row.offset < end]
    code = {}
    for (at, text), after in zip(rows, ends, strict=False):
        own = [row for row in relocations if at <= row.offset < after]
        target = None if own else re.search(r"\b([0-9a-f]+) <", text)
        plain = re.split(r" # |//", text)[0].strip()
        code[at] = Instruction(plain, after, own, int(target[1], 16) if target else None)
    return code


class Library:
    """Resolves names as the link will."""

    def __init__(self, sets: dict[InstructionSet, list[Input]], runtime: set[str]) -> None:
        self.set_of = {
            member: one for one, files in sets.items() for file in files for member in file.members
        }
        self.places: dict[str, Place] = {}
        for file in self.set_of:
            for symbol in file.definitions:
                if symbol.binding == GLOBAL or symbol.name not in self.places:
                    self.places[symbol.name] = Place(file, symbol.section, symbol.value)
        self.runtime = set(runtime)
        for name in ("libc.so.6", "libm.so.6", "libpthread.so.0", "libgcc.a", "libgcc_s.so.1"):
            path = Path(tool("g++", f"-print-file-name={name}").strip())
            self.runtime.update(defined_in(path) if path.is_absolute() else ())

    def resolve(self, file: ElfFile, row: Relocation, is_in_code: bool) -> Place | None:
        symbol = row.symbol
        if symbol.binding != LOCAL:
            return self.places.get(symbol.name)
        # On x86-64, an address in code counts from the end of its four bytes.
        offset = row.addend + 4 * (IS_X86 and is_in_code) if symbol.kind == SECTION_SYMBOL else 0
        return Place(file, symbol.section, symbol.value + offset)


def arrays_of(file: ElfFile) -> dict[int, str]:
    """The sections that list what the loader calls."""
    names = enumerate(section.name for section in file.sections)
    return {at: name for at, name in names if name.startswith((".init_array", ".fini_array"))}


class Walk:
    """All that one object's initialisers may run, and the first thing outside it that they use."""

    def __init__(self, library: Library, file: ElfFile, exports_are_used: bool) -> None:
        self.library, self.file, self.exports_are_used = library, file, exports_are_used
        self.instructions: set[str] = set()
        self.outside = ""
        self.calls_pointers = False
        self.pointed_to: list[Place] = []
        self.open = [place for at in arrays_of(file) for place in self.pointers_in(file, at)]
        seen = set()
        while self.open or (self.calls_pointers and self.pointed_to):
            place = (self.open or self.pointed_to).pop()
            if place not in seen and (symbol := place.symbol()):
                seen.add(place)
                self.visit(place, symbol)

    def pointers_in(self, file: ElfFile, section: int, within: Symbol | None = None) -> list[Place]:
        rows = [
            row
            for row in file.relocations(section)
            if within is None or 0 <= row.offset - within.value < within.size
        ]
        return [place for row in rows if (place := self.library.resolve(file, row, False))]

    def visit(self, place: Place, symbol: Symbol) -> None:
        if symbol.kind != FUNCTION:
            self.pointed_to += self.pointers_in(place.file, place.section, symbol)
            return
        code = disassemble(place.file, symbol)
        starts, seen = [(place.offset, NO_GUARD)], set()
        while starts:
            at, guard = state = starts.pop()
            if state in seen or at not in code:
                continue
            seen.add(state)
            one = code[at]
            if self.library.set_of[place.file] != BASELINE:
                self.instructions.add(one.text)
            guard = SET_GUARD if self.follow_operands(place, one, code) else guard
            starts += [(to, guard.after(one)) for to in successors(one, code, guard)]

    def follow_operands(self, at: Place, one: Instruction, code: dict[int, Instruction]) -> bool:
        """Gives whether it reads the guard of a variable that baseline code has set up by now."""
        self.calls_pointers |= is_transfer(one) and one.target is None and not one.relocations
        places = []
        if one.target is not None and (one.target not in code or not is_transfer(one)):
            places.append(at._replace(offset=one.target))
        for row in one.relocations:
            name, place = row.symbol.name, self.library.resolve(at.file, row, True)
            if place is None:
                self.calls_pointers |= bool(CALLS_BACK.match(name))
                if name not in self.library.runtime and not KEEPS_TO_ITSELF.match(name):
                    self.outside = self.outside or name
            elif re.match("_ZGV[^Z]", name) and self.library.set_of[place.file] == BASELINE:
                return True
            else:
                places.append(place)
        for place in places:
            symbol = place.symbol()
            is_run = is_transfer(one) or (symbol is not None and DESTRUCTOR.match(symbol.name))
            (self.open if is_run else self.pointed_to).append(place)
            if symbol and self.is_seen_elsewhere(place, symbol):
                self.outside = self.outside or symbol.name
        return False

    def is_seen_elsewhere(self, place: Place, variable: Symbol) -> bool:
        set_of, own = self.library.set_of, self.library.set_of[self.file]
        can_change = place.file.sections[place.section].is_writable
        if not can_change or KEEPS_TO_ITSELF.match(variable.name):
            return False
        if variable.binding == LOCAL or set_of[place.file] != own:
            return set_of[place.file] != own
        is_ordinary = variable.binding == GLOBAL
        return (is_ordinary and variable.is_visible and self.exports_are_used) or any(
            variable.name in file.names and (one != own or (is_ordinary and arrays_of(file)))
            for file, one in set_of.items()
            if file is not self.file
        )


def errors_in(instructions: list[str], *options: str) -> set[str]:
    command = [f"{TOOLS}as", *options, "-o", "/dev/null"]
    text = "".join(f"{one}\n" for one in instructions)
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    lines = re.findall(r":(\d+): Error: ", result.stderr)
    if result.returncode != 0 and not lines:
        raise SystemExit(result.stderr)
    return {instructions[int(line) - 1] for line in lines}


def refused(instructions: list[str], features: list[str]) -> set[str]:
    """Those that the assembler does not take for a CPU with these features."""
    return errors_in(instructions, "-march=" + "+".join([PLAINEST, *features]))


def features_under(macros: set[str]) -> list[str]:
    return [name for name, feature in FEATURES.items() if feature.macro in macros]


def guard_for(section: str, renamed: str, tests: list[str]) -> str:
    """C code that takes the section's place, and calls what it lists if the CPU passes."""
    kind = "constructor" if section.startswith(".init") else "destructor"
    priority = f"({int(number)})" if (number := section.partition("_array.")[2]) else ""
    return f"""
        extern void (*const __start_{renamed}[])(), (*const __stop_{renamed}[])();
        __attribute__(({kind}{priority})) static void run_{renamed}(int c, char** v, char** e) {{
          {"__builtin_cpu_init();" if IS_X86 else ""}
          if ({" && ".join(f"({test})" for test in tests)})
            for (void (*const* f)() = __start_{renamed}; f != __stop_{renamed}; ++f) (*f)(c, v, e);
        }}"""


def put_behind_test(file: Input, number: int, tests: list[str]) -> Input:
    """Gives the object that runs the initialisers of `file` from now on."""
    sections = sorted(set(arrays_of(file.members[0]).values()))
    names = {name: f"kbuild_{number}{name.replace('.', '_')}" for name in sections}
    file.objcopy([f"--rename-section={old}={new}" for old, new in names.items()])
    source = "#include <sys/auxv.h>\n#pragma GCC visibility push(hidden)\n"
    source += "".join(guard_for(old, new, tests) for old, new in names.items())
    guard = scratch_path("guard.o")
    tool("gcc", "-std=gnu17", "-O2", "-fPIC", "-w", "-xc", "-c", "-", "-o", guard, text=source)
    return Input(guard, guard)


def refusal(file: Input, instruction: str, reason: str) -> SystemExit:
    source = re.sub(r"^CMakeFiles/[^/]*/(src|hip)/|\.o$", "", file.word)
    return SystemExit(
        f"error: a static initialiser of {source} runs `{' '.join(instruction.split())}` when the "
        "library loads, which would kill the process on a CPU without that instruction. "
        f"It cannot be skipped there, since {reason}\n"
        "hint: move that variable or registration to a source without -m options or a target "
        "pragma, or make it constexpr or a static in a function. If the library is only for such "
        "CPUs, give the same -m options to the binding, or to every table if there is none"
    )


def guard_initialisers(
    sets: dict[InstructionSet, list[Input]],
    required: set[str],
    runtime: set[str],
    exports_are_used: bool,
) -> list[Input]:
    """Gives the objects to link, in their order."""
    given = features_under(required)
    library = None
    objects: list[Input] = []
    for instruction_set, file in ((one, file) for one, files in sets.items() for file in files):
        objects.append(file)
        is_wider = instruction_set.group_with_pragma or set(instruction_set.macros) - required
        if not is_wider or not file.members or not arrays_of(file.members[0]):
            continue
        library = library or Library(sets, runtime)
        walk = Walk(library, file.members[0], exports_are_used)
        code = sorted(x for x in walk.instructions if "<" not in x and not HARMLESS.match(x))
        # The assembler cannot read back all that the disassembler prints, such as idle prefixes.
        unreadable = errors_in(code, *([] if IS_X86 else ["-march=all"]))
        if not (beyond := sorted(refused(code, given) - unreadable)):
            continue
        if walk.outside:
            raise refusal(file, beyond[0], f"it uses {tool('c++filt', walk.outside).strip()}")
        if unknown := refused(beyond, list(FEATURES)):
            raise refusal(file, min(unknown), "kbuild has no test for it")
        own = features_under({*required, *instruction_set.macros})
        if instruction_set.group_with_pragma and (by_pragma := refused(beyond, own)):
            reason = "a pragma chooses that instruction, and the code outside it may read the data"
            raise refusal(file, min(by_pragma), reason)
        needed = [name for name in FEATURES if refused(beyond, [*FEATURES, f"no{name}"])]
        objects.append(put_behind_test(file, len(objects), [FEATURES[x].test for x in needed]))
    return objects
