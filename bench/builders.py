"""kbuild and its peers, each with the same toolchain, architectures and cores."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from measure import Argv, Cost, measure

KBUILD = Path(__file__).resolve().parents[1] / "build/bin/kbuild"


@dataclass
class Bench:
    """A copy of one kernel, with caches of its own that start empty."""

    folder: Path
    jobs: int
    ccache: Path

    @property
    def project(self) -> Path:
        return self.folder / "project"

    def call(self, *argv: str | Path) -> Cost:
        return measure(argv, self.folder, {"KBUILD_CACHE_DIR": str(self.folder / "cache")})

    def layers(self, *selection: str) -> dict[str, Path]:
        """Fetches them, so that no download is timed."""
        output = self.call(KBUILD, "toolchain", "fetch", self.project, "--json", *selection).output
        return {layer["name"]: Path(layer["path"]) for layer in json.loads(output)["layers"]}

    def kbuild(self, *selection: str) -> Cost:
        return self.call(KBUILD, "build", self.project, f"-j{self.jobs}", "--json", *selection)

    def shell(self, variant: str, argv: Argv) -> Cost:
        return self.call(KBUILD, "shell", self.project, "--variant", variant, "--", *argv)

    def generate(self, variant: str) -> str:
        """Updates the CMake project. Unchanged files keep their times, as in an editor."""
        fresh, kept = self.folder / "fresh", self.folder / "cmake" / variant
        self.call(KBUILD, "generate", self.project, "--variant", variant, "--out", fresh)
        for file in filter(Path.is_file, (fresh / variant / "all").rglob("*")):
            copy = kept / file.relative_to(fresh / variant / "all")
            if not copy.exists() or copy.read_bytes() != file.read_bytes():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)
        return f"/work/cmake/{variant}"

    def cmake(self, variant: str, build: str, *options: str) -> Cost:
        source = self.generate(variant)
        costs = []
        if not (self.folder / build).exists():
            threads = f"-DCMAKE_CUDA_FLAGS=--threads {self.jobs}"
            configure = ["cmake", "-GNinja", "-S", source, "-B", build, threads, *options]
            costs.append(self.shell(variant, configure))
        ninja = ["env", "CCACHE_DIR=/work/ccache/cache", "ninja", "-C", build, f"-j{self.jobs}"]
        costs.append(self.shell(variant, ninja))
        wall, cpu = sum(x.wall for x in costs), sum(x.cpu for x in costs)
        return Cost(wall, cpu, max(x.memory for x in costs), "")

    def ninja(self, variant: str) -> Cost:
        """Keeps its build folder between runs."""
        return self.cmake(variant, f"ninja-{variant}")

    def ninja_with_ccache(self, variant: str) -> Cost:
        """Starts from an empty build folder, as each Nix build does."""
        self.install_ccache()
        shutil.rmtree(self.folder / "cached", ignore_errors=True)
        launchers = (
            f"-DCMAKE_{language}_COMPILER_LAUNCHER=/work/ccache/bin/ccache"
            for language in ("CXX", "CUDA")
        )
        return self.cmake(variant, "cached", *launchers)

    def install_ccache(self) -> None:
        """Copies it, with its libraries, to where the sandbox sees it."""
        prefix = self.ccache.parents[1]
        listing = subprocess.run(["ldd", self.ccache], check=True, capture_output=True, text=True)
        libraries = [Path(path) for path in re.findall(r"=> (\S+)", listing.stdout)]
        for file in [self.ccache, *(x for x in libraries if x.is_relative_to(prefix))]:
            (self.folder / "ccache" / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, self.folder / "ccache" / file.parent.name)

    def cpp_extension(self, variant: str) -> Cost:
        """Needs a real Torch, so `variant` must be the installed one's, and built by kbuild."""
        layers = self.layers("--variant", variant)
        (gcc,) = (path for name, path in layers.items() if name.startswith("gcc"))
        (cuda,) = (path for name, path in layers.items() if name.startswith("cuda"))
        metadata = json.loads((self.project / "build" / variant / "metadata.json").read_text())
        self.generate(variant)
        variables = {
            "CUDA_HOME": str(cuda),
            "CC": str(gcc / "bin/x86_64-conda-linux-gnu-gcc"),
            "CXX": str(gcc / "bin/x86_64-conda-linux-gnu-g++"),
            "PATH": f"{self.ccache.parent}:/usr/bin:/bin",
            "MAX_JOBS": str(self.jobs),
            "TORCH_CUDA_ARCH_LIST": " ".join(metadata["backend"]["archs"]),
            "TORCH_EXTENSIONS_DIR": str(self.folder / "extensions"),
        }
        script = Path(__file__).with_name("load_extension.py")
        sources = self.folder / "cmake" / variant / "src"
        return measure([sys.executable, "-B", script, sources], self.folder, variables)
