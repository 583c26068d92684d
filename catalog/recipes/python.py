"""Puts Python's headers at a path that is the same for each version, beside one link stub."""

import subprocess
from pathlib import Path

BINUTILS = "/bin/x86_64-conda-linux-gnu-"


def main() -> None:
    (headers,) = Path("include").glob("python3.*")
    headers.rename("include/python")
    # Torch's own layer lacks it, and a link takes only the SONAME from it.
    name = "libtorch_python.so"
    Path("lib").mkdir(exist_ok=True)
    subprocess.run(
        [f"{BINUTILS}as", "--noexecstack", "-o", "/tmp/empty.o", "/dev/null"], check=True
    )
    subprocess.run(
        [f"{BINUTILS}ld", "-shared", "-soname", name, "-o", f"lib/{name}", "/tmp/empty.o"],
        check=True,
    )


if __name__ == "__main__":
    main()
