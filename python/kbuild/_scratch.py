"""The folder that holds what this process has built.

It lies in the store's scratch space, since /tmp may be noexec, small, or cleaned under a notebook.
The next kbuild removes a folder there that nobody has locked, such as that of a killed process.
"""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from . import _program


class _Claim:
    """Forked children inherit the lock, so the folder stays until the last of them has ended."""

    def __init__(self, parent: Path, claim_lock: Path) -> None:
        with claim_lock.open("ab") as claiming:
            fcntl.flock(claiming, fcntl.LOCK_EX)
            try:
                self.folder = Path(tempfile.mkdtemp(dir=parent))
                self._lock = (self.folder / "lock").open("ab")
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            finally:
                # Closing is not enough if another thread has forked meanwhile.
                fcntl.flock(claiming, fcntl.LOCK_UN)
        self._user = 0

    def is_intact(self) -> bool:
        return (self.folder / "lock").exists()

    def new_folder(self) -> str:
        if self._user != os.getpid():
            # The `kbuild` command imports this module too, and should start quickly.
            from multiprocessing.util import Finalize

            self._user = os.getpid()
            # Unlike atexit, this also runs in a worker of multiprocessing. With a priority below
            # zero, it runs after the workers have been joined.
            Finalize(None, self._release, exitpriority=-1)
        return tempfile.mkdtemp(dir=self.folder)

    def _release(self) -> None:
        self._lock.close()
        with suppress(OSError), (self.folder / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(self.folder, ignore_errors=True)


class Scratch:
    def __init__(self) -> None:
        self._claim: _Claim | None = None
        self._environment: dict[str, str] = {}

    def new_folder(self) -> str:
        # The variables decide where the store is, and a hint may have had the user change them.
        if self._claim is None or not self._claim.is_intact() or self._environment != os.environ:
            place = _program.call({"function": "scratch_space"}, [], verbose=False)
            parent = Path(place["folder"])
            if not (
                self._claim and self._claim.is_intact() and self._claim.folder.parent == parent
            ):
                self._claim = _Claim(parent, Path(place["lock"]))
            self._environment = dict(os.environ)
        return self._claim.new_folder()
