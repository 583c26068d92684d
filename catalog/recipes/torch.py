"""Cuts an unpacked Torch wheel down to headers, link stubs and the libraries' symbol lists."""

import subprocess
from pathlib import Path

BINUTILS = "/bin/x86_64-conda-linux-gnu-"


def replace_with_stub(library: Path) -> None:
    listing = subprocess.run(
        [f"{BINUTILS}nm", "--dynamic", "--defined-only", "--just-symbols", library],
        check=True,
        stdout=subprocess.PIPE,
    )
    Path("symbols", f"{library.name}.txt").write_bytes(listing.stdout)
    library.unlink()
    # An empty library is enough: a link takes only the SONAME from it.
    subprocess.run(
        [f"{BINUTILS}ld", "-shared", "-soname", library.name, "-o", library, "/tmp/empty.o"],
        check=True,
    )


def main() -> None:
    Path("symbols").mkdir()
    subprocess.run(
        [f"{BINUTILS}as", "--noexecstack", "-o", "/tmp/empty.o", "/dev/null"], check=True
    )
    # libgomp stays whole: its symbols are versioned, and it is small.
    for library in sorted([*Path("lib").glob("libc10*.so"), *Path("lib").glob("libtorch*.so")]):
        replace_with_stub(library)


if __name__ == "__main__":
    main()
