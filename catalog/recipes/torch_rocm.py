"""Derives a ROCm Torch SDK from the CUDA one, by running Torch's hipify as Torch's build does."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

CUDA_TORCH = Path("/opt/kbuild/torch")
SOURCES = Path("/tmp/pytorch")
BINUTILS = "/bin/x86_64-conda-linux-gnu-"

# Hipify chooses its rules and new names by a file's path in Torch's source tree.
SOURCE_FOLDERS = {"ATen": "aten/src/ATen", "THC": "aten/src/THC", "c10": "c10", "torch": "torch"}
CONVERTED = [
    "aten/src/ATen/cuda/*",
    "aten/src/ATen/native/cuda/*",
    "aten/src/ATen/native/*/cuda/*",
    "aten/src/THC/*",
    "c10/cuda/*",
    "torch/*",
]
ROCM_CONFIGURATION = {
    "AT_CUDNN_ENABLED() 1": "AT_CUDNN_ENABLED() 0",
    "AT_CUSPARSELT_ENABLED() 1": "AT_CUSPARSELT_ENABLED() 0",
    "AT_ROCM_ENABLED() 0": "AT_ROCM_ENABLED() 1",
}


def convert_headers() -> None:
    shutil.copytree(CUDA_TORCH / "include", "include")
    for installed, source in SOURCE_FOLDERS.items():
        if Path("include", installed).exists():
            shutil.move(Path("include", installed), SOURCES / source)
    sys.path.insert(0, str(CUDA_TORCH / "utils"))
    importlib.import_module("hipify.hipify_python").hipify(
        project_directory=str(SOURCES),
        output_directory=str(SOURCES),
        includes=[f"{SOURCES}/{pattern}" for pattern in CONVERTED],
        ignores=["*/hip/*"],
        hip_clang_launch=True,
        show_progress=False,
    )
    for folder in [*(SOURCES / "aten/src").iterdir(), SOURCES / "c10", SOURCES / "torch"]:
        shutil.move(folder, Path("include", folder.name))

    configuration = Path("include/ATen/hip/HIPConfig.h")
    text = configuration.read_text()
    for cuda, rocm in ROCM_CONFIGURATION.items():
        text = text.replace(cuda, rocm)
    configuration.write_text(text)


def write_stubs() -> None:
    """No ROCm Torch was seen, so its two own libraries get a stub but no symbol list."""
    for folder in ("lib", "symbols"):
        shutil.copytree(CUDA_TORCH / folder, folder, ignore=shutil.ignore_patterns("*cuda*"))
    subprocess.run(
        [f"{BINUTILS}as", "--noexecstack", "-o", "/tmp/empty.o", "/dev/null"], check=True
    )
    for name in ("libc10_hip.so", "libtorch_hip.so"):
        subprocess.run(
            [f"{BINUTILS}ld", "-shared", "-soname", name, "-o", f"lib/{name}", "/tmp/empty.o"],
            check=True,
        )


def main() -> None:
    shutil.copytree(CUDA_TORCH / "utils", "utils")
    convert_headers()
    write_stubs()


if __name__ == "__main__":
    main()
