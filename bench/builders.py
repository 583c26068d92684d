"""kbuild and its peers, each with the same toolchain, architectures and cores."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from measure import Argv, Cost, measure

KBUILD = Path(__file__).resolve().parents[1] / "build/bin/kbuild"
CUDA = "torch213-cxx11-cu130-x86_64-linux"
EARLIER_CUDA = "torch212-cxx11-cu130-x86_64-linux"


@dataclass
class Bench:
    """A copy of one kernel, with caches of its own that start empty."""

    folder: Path
    jobs: int
    ccache: Path
    runner: str = "auto"

    @property
    def project(self) -> Path:
        return self.folder / "project"

    def call(self, *argv: str | Path, cache: str = "cache", fails: bool = False) -> Cost:
        return measure(argv, self.folder, self.settings(cache), fails)

    def settings(self, cache: str = "cache") -> dict[str, str]:
        return {"KBUILD_CACHE_DIR": str(self.folder / cache), "KBUILD_RUNNER": self.runner}

    def layers(self, *selection: str) -> dict[str, Path]:
        """Fetches them, so that no download is timed."""
        output = self.call(KBUILD, "toolchain", "fetch", self.project, "--json", *selection).output
        return {layer["name"]: Path(layer["path"]) for layer in json.loads(output)["layers"]}

    def kbuild(self, *selection: str, cache: str = "cache", fails: bool = False) -> Cost:
        argv: Argv = ("build", self.project, f"-j{self.jobs}", "--json", *selection)
        return self.call(KBUILD, *argv, cache=cache, fails=fails)

    def shell(self, variant: str, argv: Argv, fails: bool = False) -> Cost:
        shell = (KBUILD, "shell", self.project, "--variant", variant, "--")
        return self.call(*shell, *argv, fails=fails)

    def generate(self, variant: str, *options: str) -> Path:
        """Gives the folder that has a CMake project for each architecture, and one for all."""
        argv: Argv = ("generate", self.project, "--variant", variant, "--out=fresh", "--json")
        listing = json.loads(self.call(KBUILD, *argv, *options, cache="peers-cache").output)
        return (self.folder / str(listing["projects"][0]["path"])).parent

    def update_cmake_project(self, variant: str, *options: str) -> str:
        """Unchanged files keep their times, as in an editor."""
        fresh, kept = self.generate(variant, *options) / "all", self.folder / "cmake" / variant
        for file in filter(Path.is_file, fresh.rglob("*")):
            copy = kept / file.relative_to(fresh)
            if not copy.exists() or copy.read_bytes() != file.read_bytes():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)
        return f"/work/cmake/{variant}"

    def cmake(self, variant: str, source: str, build: str, settings: Argv, fails: bool) -> Cost:
        cost = Cost(0, 0, 0, "")
        if not (self.folder / build).exists():
            threads = f"-DCMAKE_CUDA_FLAGS=--threads {self.jobs}"
            configure = ["cmake", "-GNinja", "-S", source, "-B", build, threads, *settings]
            cost = self.shell(variant, configure)
        ninja = ["env", "CCACHE_DIR=/work/ccache/cache", "ninja", "-C", build, f"-j{self.jobs}"]
        return cost + self.shell(variant, ninja, fails)

    def peers(
        self, variant: str, *options: str, fails: bool = False
    ) -> dict[str, Callable[[], Cost]]:
        ways = {
            "Ninja": self.ninja,
            "ccache": self.ninja_with_ccache,
            "cpp_extension": self.cpp_extension,
        }
        return {name: partial(way, variant, *options, fails=fails) for name, way in ways.items()}

    def ninja(self, variant: str, *options: str, fails: bool = False) -> Cost:
        """Keeps its build folder between runs."""
        source = self.update_cmake_project(variant, *options)
        return self.cmake(variant, source, f"ninja-{variant}", [], fails)

    def ninja_with_ccache(self, variant: str, *options: str, fails: bool = False) -> Cost:
        """Starts from an empty build folder, as each Nix build does."""
        self.install_ccache()
        shutil.rmtree(self.folder / "cached", ignore_errors=True)
        launchers = [
            f"-DCMAKE_{language}_COMPILER_LAUNCHER=/work/ccache/bin/ccache"
            for language in ("CXX", "CUDA")
        ]
        source = self.update_cmake_project(variant, *options)
        return self.cmake(variant, source, "cached", launchers, fails)

    def install_ccache(self) -> None:
        """Copies it, with its libraries, to where the sandbox sees it."""
        prefix = self.ccache.parents[1]
        listing = subprocess.run(["ldd", self.ccache], check=True, capture_output=True, text=True)
        libraries = [Path(path) for path in re.findall(r"=> (\S+)", listing.stdout)]
        for file in [self.ccache, *(x for x in libraries if x.is_relative_to(prefix))]:
            (self.folder / "ccache" / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, self.folder / "ccache" / file.parent.name)

    def cpp_extension(self, variant: str, *options: str, fails: bool = False) -> Cost:
        """Needs a real Torch, so `variant` must be the installed one's."""
        projects = self.generate(variant, *options, "--compile-commands")
        cmake = (projects / "all/CMakeLists.txt").read_text()
        listed = ";".join(re.findall(r'CUDA_ARCHITECTURES "(.*)"', cmake))
        archs = {
            f"{major}.{minor}{'' if real else '+PTX'}"
            for major, minor, real in re.findall(r"(\d+)(\d[af]?)(-real)?", listed)
        }
        variables = self.torch_variables(variant, " ".join(sorted(archs)))
        script = Path(__file__).with_name("load_extension.py")
        database = self.folder / "fresh/compile_commands.json"
        return measure([sys.executable, "-B", script, database], self.folder, variables, fails)

    def torch_variables(self, variant: str, archs: str) -> dict[str, str]:
        """Has Torch's builder use kbuild's compilers."""
        layers = self.layers("--variant", variant)
        (gcc,) = (path for name, path in layers.items() if name.startswith("gcc"))
        (cuda,) = (path for name, path in layers.items() if name.startswith("cuda"))
        return {
            "CUDA_HOME": str(cuda),
            "CC": str(gcc / "bin/x86_64-conda-linux-gnu-gcc"),
            "CXX": str(gcc / "bin/x86_64-conda-linux-gnu-g++"),
            "PATH": f"{self.ccache.parent}:/usr/bin:/bin",
            "MAX_JOBS": str(self.jobs),
            "TORCH_CUDA_ARCH_LIST": archs,
            "TORCH_EXTENSIONS_DIR": str(self.folder / "extensions"),
        }

    def load_inline(self, builder: str, factor: int, calls: int) -> Cost:
        """The wall time is that of the last call, and the rest the whole process's."""
        variables = self.torch_variables(CUDA, "9.0") | self.settings()
        variables["PYTHONPATH"] = str(KBUILD.parents[1] / "python")
        script = Path(__file__).with_name("inline_script.py")
        argv: Argv = (sys.executable, script, builder, str(factor), str(calls))
        cost = measure(argv, self.folder, variables)
        return replace(cost, wall=json.loads(cost.output)["seconds"])
