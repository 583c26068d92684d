"""Runs Clang's device link. Before Clang 20 that calls llvm-mc, which not every SDK has."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# It is called as: llvm-mc -triple TRIPLE -o OBJECT SOURCE --filetype=obj
STAND_IN = """#!/bin/sh
exec "$KBUILD_CLANG" --no-default-config "--target=$2" -c -x assembler "$5" -o "$4"
"""


def main() -> int:
    command = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        assembler = Path(folder, "llvm-mc")
        assembler.write_text(STAND_IN)
        assembler.chmod(0o755)
        changes = {"KBUILD_CLANG": command[0], "PATH": f"{folder}:{os.environ['PATH']}"}
        return subprocess.run(command, env=os.environ | changes, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
