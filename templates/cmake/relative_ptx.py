"""Runs nvcc so that device code names its files from the project's root.

    relative_ptx.py CMAKE SOURCES TOOLCHAIN NVCC...

nvcc has no option for that, and cicc makes every path absolute. So nvcc gets a script as its cicc,
which runs the real one and then corrects the PTX. It does without Python, which a compiler may not
start in every sandbox.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

STAND_IN = """#!/bin/sh
"$KBUILD_CICC" "$@" || exit
while [ "$1" != -o ]; do shift; done
case $2 in *.ptx) KBUILD_PTX=$2 exec "$KBUILD_CMAKE" -P "$0.cmake";; esac
"""
CORRECTION = r"""
function(replace_folder old new)
  string(REGEX REPLACE "[][.*+?^$()|\\]" "\\\\\\0" old "${old}")
  string(REGEX REPLACE "(\n[ \t]*\\.file[ \t]+[0-9]+[ \t]+\")${old}/" "\\1${new}" text "${text}")
  set(text "${text}" PARENT_SCOPE)
endfunction()
file(READ "$ENV{KBUILD_PTX}" text)
replace_folder("$ENV{KBUILD_SOURCES}" "")
replace_folder("$ENV{KBUILD_TOOLCHAIN}" /opt/kbuild/)
file(WRITE "$ENV{KBUILD_PTX}" "${text}")
"""


def run_nvcc(cmake: str, sources: str, toolchain: str, command: list[str]) -> int:
    # nvcc.profile would overrule the choice of cicc, so its variables are given in its place.
    # The command itself cannot be asked: before CUDA 12.9, --dryrun fails with --threads.
    host = [word for word in command if word.startswith(("-ccbin=", "--target-directory="))]
    query = [command[0], *host, "--dryrun", "-E", "-x", "cu", os.devnull]
    listing = subprocess.run(query, capture_output=True, check=False)
    if listing.returncode != 0:
        sys.stderr.buffer.write(listing.stderr)
        return 1
    profile = dict(re.findall(r"(?m)^#\$ (?!NVCC_)(\w+)=(.*)$", os.fsdecode(listing.stderr)))
    with tempfile.TemporaryDirectory() as folder:
        stand_in = Path(folder, "cicc")
        stand_in.write_text(STAND_IN)
        stand_in.chmod(0o755)
        Path(folder, "cicc.cmake").write_text(CORRECTION)
        own = {
            "CICC_PATH": folder,
            "KBUILD_CICC": str(Path(profile["CICC_PATH"], "cicc")),
            "KBUILD_CMAKE": cmake,
            "KBUILD_SOURCES": sources,
            "KBUILD_TOOLCHAIN": toolchain,
        }
        environment = {**os.environ, **profile, **own}
        nvcc = subprocess.run([*command, "--dont-use-profile"], env=environment, check=False)
    # As a shell gives it, so that a lack of memory still shows.
    return nvcc.returncode if nvcc.returncode >= 0 else 128 - nvcc.returncode


if __name__ == "__main__":
    sys.exit(run_nvcc(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4:]))
