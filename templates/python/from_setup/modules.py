"""Turns an Extension into a table of the spec."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from architectures import OPTIONS, architectures_of
from builder_flags import edits_for
from record import PROJECT, STAND_INS, Record, in_project, is_made_folder_link

COMPILED = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip", ".S", ".s")
# Where the project is while it compiles and links.
SOURCES = "/project/src"
BUILT_IN_FOLDERS = f"{STAND_INS}|{sys.prefix}|/usr/local/cuda|/opt/rocm|/usr/(include|lib(64)?)/?$"
BUILT_IN_LIBRARIES = (
    "c10(_cuda|_hip)?|torch(_cpu|_cuda|_hip|_python)?|cudart(_static)?|cudadevrt|culibos|amdhip64|"
    "nvToolsExt|python3.*|m|mvec|c|dl|rt|pthread|atomic|gomp|stdc\\+\\+(fs)?"
)
# They choose the compiler, or how it runs.
IDLE = ("-ccbin", "--compiler-bindir", "--threads", "-t", "-fdiagnostics-color")
NVCC_WITH_VALUE = (
    *("-Xptxas", "--ptxas-options", "-Xfatbin", "-Xcudafe", "-Xnvlink"),
    *("--maxrregcount", "-maxrregcount", "--diag-suppress", "-diag-suppress", "--default-stream"),
)
NVCC_ALONE = "--?(expt-.*|extended-lambda|use_fast_math|lineinfo|generate-line-info|compress-.*|"
NVCC_ALONE += (
    "(ftz|fmad|prec-.*)=.*|allow-unsupported-compiler|Wno-deprecated-gpu-targets|res-usage)"
)
HOST_OPTIONS = ("-Xcompiler", "--compiler-options")
WITH_VALUE = (*OPTIONS, *NVCC_WITH_VALUE, *HOST_OPTIONS, *IDLE[:-1], "-isystem", "-include")


def options_in(flags: Iterable[object]) -> Iterator[tuple[str, str, list[str]]]:
    """Each option with its value, if it is known to take one, and its words."""
    words = iter([word for flag in flags if (word := str(flag).strip())])
    for word in words:
        if word in (*WITH_VALUE, "-I", "-L", "-l", "-Xlinker"):
            value = next(words, "")
            yield word, value, [word, value]
        elif (parts := re.fullmatch(r"(-[-\w]+)[= ]+(.*)", word)) and parts[1] in (
            *WITH_VALUE,
            *IDLE,
        ):
            yield parts[1], parts[2], [f"{parts[1]}={parts[2]}"]
        elif word != "-lineinfo" and (parts := re.fullmatch(r"(-[ILl]|-isystem) *(.+)", word)):
            yield parts[1], parts[2], [word]
        else:
            yield word, "", [word]


def hipified(flag: str) -> str:
    """As Torch's builder renames a flag for hipcc."""
    name, equals, value = flag.partition("=")
    return name.replace("CUDA", "HIP", 1) + equals + value if flag.startswith("-") else flag


class Module:
    def __init__(self, extension: Any, record: Record, vendors: list[str]) -> None:
        self.extension, self.record, self.vendors = extension, record, vendors
        self.includes: list[str] = []
        self.headers: list[str] = []
        self.arch_options: list[tuple[str, str]] = []
        self.library_names = list(map(str, extension.libraries))
        self.library_folders = list(map(str, extension.library_dirs))
        self.prebuilt = list(map(str, extension.extra_objects))

    def own_path(self, path: object, kind: str) -> str | None:
        own = in_project(str(path))
        if own is None and not re.match(BUILT_IN_FOLDERS, str(path)):
            self.record.gap(
                f"the {kind} {path} is outside the project",
                "copy it in, or name a folder above as the project: kbuild init FOLDER --from FILE",
            )
        elif own is not None and not (PROJECT / own).exists():
            self.record.gap(
                f"the {kind} {own} does not exist",
                "if a submodule or a build command brings it, get it there and run this again",
            )
            return own if kind == "source" else None
        return own

    def add_include(self, folder: object) -> None:
        if (own := self.own_path(folder, "include folder")) and own not in self.includes:
            self.includes.append(own)
            for link in filter(is_made_folder_link, sorted((PROJECT / own).glob("*"))):
                self.record.gap(
                    f"setup.py makes the link {link.relative_to(PROJECT)} in an include folder",
                    "if a source includes through it, commit it as a relative link",
                )

    def is_portable(self, flag: str) -> bool:
        if re.search(r"(arch|tune|cpu)=native", flag):
            remedy = "name an instruction set that all users have, such as -march=x86-64-v3"
        elif re.fullmatch(r"--?std=(c|gnu)\+\+(0x|11|14)|-D_GLIBCXX_USE_CXX11_ABI=0", flag):
            remedy = "no Torch that kbuild has builds with it, so the sources must do without"
        elif str(PROJECT) in flag or str(STAND_INS) in flag:
            remedy = f"it holds a path of the build machine; a listed file is at {SOURCES}/PATH"
        else:
            return True
        self.record.gap(f"the flag {flag.replace(str(PROJECT), '.')} is left out", remedy)
        return False

    def for_hip(self, option: str, value: str, words: list[str]) -> list[str]:
        if option in HOST_OPTIONS:
            return value.replace(",", " ").split()
        if re.fullmatch(r"-rdc=true|--relocatable-device-code=true|-dc", option):
            return ["-fgpu-rdc"]
        if option in NVCC_WITH_VALUE or re.fullmatch(NVCC_ALONE, option):
            self.record.gap(
                f"ROCm's compiler lacks nvcc's {option}, so hip-flags leave it out",
                "add Clang's counterpart if the kernels depend on it",
            )
            return []
        return list(map(hipified, words))

    def compile_flags(self, flags: Iterable[object], for_gpu: bool) -> list[str]:
        kept, added = edits_for("nvcc" if for_gpu else "cxx", self.record)
        kept += [f"-D{n}" if v is None else f"-D{n}={v}" for n, v in self.extension.define_macros]
        kept += [f"-U{name}" for name in self.extension.undef_macros]
        for option, value, words in options_in([*added, *flags]):
            if option in ("-I", "-isystem"):
                self.add_include(value)
            elif option == "-include" and Path(value).exists() and (own := in_project(value)):
                self.add_include(Path(value).parent)
                self.headers.append(own)
                kept += [option, Path(own).name]
            elif option in ("-l", "-L"):
                (self.library_names if option == "-l" else self.library_folders).append(value)
            elif option in OPTIONS:
                self.arch_options.append((option, value))
            elif for_gpu and self.record.backend == "rocm" and option not in IDLE:
                kept += self.for_hip(option, value, words)
            elif option not in IDLE:
                kept += [f"{option}={value}"] if option in HOST_OPTIONS else words
        return list(filter(self.is_portable, kept))

    def with_listed_file(self, flag: str) -> str:
        """A file of the project, such as a version script, gets its path in the sandbox."""

        def replace(word: re.Match[str]) -> str:
            if not (Path(word[0]).is_file() and (own := in_project(word[0]))):
                return word[0]
            self.headers.append(own)
            return f"{SOURCES}/{own}"

        return re.sub(r"[^,=@]+", replace, flag)

    def link_flags(self) -> list[str]:
        kept: list[str] = []
        is_whole = False
        for option, value, words in options_in(self.extension.extra_link_args):
            if switches := re.findall("--(no-)?whole-archive", option + value):
                is_whole = not switches[-1]
            # Such an archive must stay between its two flags.
            if is_whole and option == "-l" and (archive := self.find_library(value)):
                kept.append(self.with_listed_file(archive))
            elif is_whole and option.endswith(".a"):
                kept.append(self.with_listed_file(option))
            elif option in ("-l", "-L"):
                (self.library_names if option == "-l" else self.library_folders).append(value)
            elif re.fullmatch(r"[^-@].*\.(a|o|so[.\d]*)", option):
                self.prebuilt.append(option)
            elif re.match(r"-Wl,(-rpath[,=]|-R)(?!\$ORIGIN)", option):
                self.record.gap(
                    f"the link flag {option.replace(str(PROJECT), '.')} is left out",
                    "a wheel has its prebuilt libraries beside the module, and finds them there",
                )
            # OpenMP is linked if it is used.
            elif option not in ("-fopenmp", "-pthread", "-shared", "-fPIC"):
                kept += filter(self.is_portable, map(self.with_listed_file, words))
        return kept

    def find_library(self, name: str) -> str | None:
        files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
        places = [Path(folder, file) for folder in self.library_folders for file in files]
        return next((str(path) for path in places if path.is_file() and in_project(path)), None)

    def libraries(self) -> list[str]:
        paths = list(self.prebuilt)
        for name in self.library_names:
            if found := self.find_library(name):
                paths.append(found)
            elif name not in self.vendors and not re.fullmatch(BUILT_IN_LIBRARIES, name):
                self.record.gap(
                    f"the library {name} is neither in the project nor one that kbuild links",
                    "put its file into the project, and list it in `libraries`",
                )
        return [own for path in paths if (own := self.own_path(path, "library"))]

    def sources(self) -> list[str]:
        sources = []
        for path in self.extension.sources:
            own = self.own_path(path, "source")
            if own and own.endswith(COMPILED):
                sources.append(own)
            elif own:
                self.record.gap(
                    f"kbuild cannot compile {own}", "convert it to C++ first, and list the result"
                )
        # A glob gives them in the order of the disk.
        return sorted(set(sources))

    def table(self) -> dict[str, Any]:
        extension = self.extension
        for folder in extension.include_dirs:
            self.add_include(folder)
        flags = extension.extra_compile_args
        if not isinstance(flags, dict):
            flags = {"cxx": flags, "nvcc": flags}
        sources = self.sources()
        on_gpu = [source.endswith((".cu", ".hip")) for source in sources]
        table: dict[str, Any] = {"src": sources, "cxx-flags": [], "gpu-flags": [], "archs": []}
        if not all(on_gpu):
            table["cxx-flags"] = self.compile_flags(flags.get("cxx", []), for_gpu=False)
        if any(on_gpu):
            if self.record.backend == "cpu":
                raise OSError(f"{extension.name} has GPU sources")
            separate = ["-rdc=true"] if getattr(extension, "links_device_code", False) else []
            table["gpu-flags"] = self.compile_flags([*flags.get("nvcc", []), *separate], True)
            table["archs"] = architectures_of(self.arch_options, self.record)
        table["link-flags"] = self.link_flags()
        return table | {
            "libraries": self.libraries(),
            "include": self.includes,
            "headers": self.headers,
            "hipify": getattr(extension, "is_for_gpu", False),
        }
