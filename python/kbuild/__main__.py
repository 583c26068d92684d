"""The `kbuild` command of the wheel."""

import os
import signal
import sys

from ._errors import BuildError
from ._program import PROGRAM, require_runnable


def main() -> None:
    try:
        require_runnable()
    except BuildError as error:
        sys.exit(f"error: {error}")
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, [str(PROGRAM), *sys.argv[1:]])


if __name__ == "__main__":
    main()
