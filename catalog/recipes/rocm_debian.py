"""Lays Debian's HIP packages out like /opt/rocm."""

from pathlib import Path


def main() -> None:
    for library in sorted(Path("lib").glob("*/libamdhip64.so*")):
        library.rename(Path("lib", library.name))
    # The compiler is a layer of its own, mounted beside this one.
    Path("llvm").symlink_to("../llvm")
    Path("amdgcn").symlink_to("../llvm/lib/amdgcn")


if __name__ == "__main__":
    main()
