"""Lays Debian's HIP 7 packages and device libraries out like /opt/rocm."""

from pathlib import Path


def main() -> None:
    for library in sorted(Path("lib").glob("*/libamdhip64.so*")):
        library.rename(Path("lib", library.name))
    (bitcode,) = Path("lib").glob("llvm-*/lib/clang/*/amdgcn")
    bitcode.rename("amdgcn")
    # The compiler is a layer of its own, mounted beside this one.
    Path("llvm").symlink_to("../llvm")


if __name__ == "__main__":
    main()
