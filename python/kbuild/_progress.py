"""Shows a build's progress on sys.stderr, which in a notebook is the cell's output."""

import shutil
import sys
import time

# A build with nothing to do stays silent.
SECONDS_BEFORE_STATUS = 0.5
SECONDS_BETWEEN_LOG_LINES = 30


class Progress:
    def __init__(self) -> None:
        self.status = "starting"
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._start = self._last_line = time.monotonic()
        self._drawn = ""

    def say(self, text: str) -> None:
        self.clear()
        print(text, file=sys.stderr, flush=True)
        self._last_line = time.monotonic()

    def tick(self) -> None:
        now = time.monotonic()
        line = f"kbuild, {now - self._start:.0f} s: {self.status}"
        if not self._redraws and now - self._last_line > SECONDS_BETWEEN_LOG_LINES:
            self.say(line)
        elif self._redraws and now - self._start > SECONDS_BEFORE_STATUS:
            self._draw(line[: shutil.get_terminal_size().columns - 1])

    def clear(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        # Notebooks know a carriage return, but no sequence that erases.
        if line != self._drawn:
            end = "" if line else "\r"
            print(f"\r{line:{len(self._drawn)}}", end=end, file=sys.stderr, flush=True)
            self._drawn = line
