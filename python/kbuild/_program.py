"""Runs `kbuild python-call`, and turns its events into progress, a result or an exception."""

import json
import os
import selectors
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._errors import BuildError, CompileError
from ._places import Places
from ._progress import Progress

PROGRAM = Path(__file__).with_name("prefix") / "bin/kbuild"
SECONDS_BETWEEN_TICKS = 0.2


def require_runnable() -> None:
    if PROGRAM.exists() and os.statvfs(PROGRAM).f_flag & os.ST_NOEXEC:
        raise BuildError(
            f"{PROGRAM} cannot run: its file system is mounted noexec\n"
            "hint: install kbuild on another. For an isolated build, pip installs it in the "
            "temporary folder, so set TMPDIR, or pass --no-build-isolation"
        )


def _events(process: "subprocess.Popen[bytes]") -> Iterator[tuple[str, Any]]:
    """Also gives a "tick" now and then, and each line of standard error as "stderr"."""
    assert process.stdout is not None and process.stderr is not None
    with selectors.DefaultSelector() as selector:
        for pipe in (process.stdout, process.stderr):
            selector.register(pipe, selectors.EVENT_READ, bytearray())
        while selector.get_map():
            has_ended = process.poll() is not None
            ready = selector.select(SECONDS_BETWEEN_TICKS)
            # A worker that another thread has forked may hold the pipes open.
            if has_ended and not ready:
                return
            for key, _ in ready:
                if not (chunk := os.read(key.fd, 1 << 16)):
                    selector.unregister(key.fileobj)
                *lines, key.data[:] = (key.data + chunk).split(b"\n")
                for line in lines:
                    if key.fileobj is process.stdout:
                        yield from json.loads(line).items()
                    else:
                        yield "stderr", line.decode(errors="replace")
            yield "tick", None


def _is_shown(kind: str, value: Any, verbose: bool) -> bool:
    if kind == "stderr":
        return verbose or bool(value.startswith("warning"))
    return kind == "warning" or (verbose and kind == "note")


def _exception(errors: list[dict[str, Any]], places: Places) -> Exception:
    first = errors[0]
    # A quick pass and the full one may each report the same error.
    texts = {error["place"] or error["text"]: error["text"] for error in errors}
    text = places.rewrite("\n".join(texts.values())).removeprefix("error: ")
    if first["is_usage"]:
        return ValueError(text.replace("kbuild python-call", "kbuild build"))
    kind = CompileError if first["is_from_compiler"] else BuildError
    if not first["place"]:
        return kind(text)
    name, _, line = places.rewrite(first["place"]).rpartition(":")
    if first["is_from_compiler"]:
        # A URL may hold a password. The compiler's own excerpt has the line without it.
        quoted = "" if "://" in (source := places.quote(first["place"])) else source
        text = f"{name}:{line}: {quoted}".rstrip() + "\n" + text
    return kind(text, name, int(line))


def _sudden_end(status: int, printed: list[str]) -> BuildError:
    """Where SIGCHLD is ignored, the status is always zero."""
    how = f"ended with status {status}" if status else "ended with no result, as if it was killed"
    if status < 0:
        how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
    lines = [f"kbuild {how}", *printed]
    if status in (0, -signal.SIGKILL):
        lines.append(
            "hint: the system kills a process when memory runs out. If so, set MAX_JOBS to a "
            "smaller number"
        )
    return BuildError("\n".join(lines))


def call(
    request: Mapping[str, object],
    options: Sequence[str],
    verbose: bool,
    places: Places | None = None,
) -> Any:
    require_runnable()
    places, progress = places or Places({}), Progress()
    message = json.dumps(request).encode()
    received: dict[str, list[Any]] = {"result": [], "error": [], "stderr": []}
    pipe = subprocess.PIPE
    # In a session of its own, it gets one signal from here and none from the terminal. A second
    # one would end it before it has cleaned up.
    with subprocess.Popen(
        [PROGRAM, "python-call", *options],
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
    ) as process:
        assert process.stdin is not None
        try:
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(message)
            for kind, value in _events(process):
                received.get(kind, []).append(value)
                if kind == "tick":
                    progress.tick()
                elif kind == "status":
                    progress.status = value or progress.status
                elif _is_shown(kind, value, verbose):
                    progress.say(places.rewrite(value))
        except BaseException:
            process.terminate()
            for _ in _events(process):
                pass
            raise
        finally:
            progress.clear()
    if received["error"]:
        raise _exception(received["error"], places)
    if process.returncode != 0 or not received["result"]:
        raise _sudden_end(process.returncode, received["stderr"])
    return received["result"][0]
