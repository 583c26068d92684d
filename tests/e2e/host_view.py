"""Runs a GPU library's host code without a GPU, and tells all that it did."""

import re
import sys
import tempfile
from pathlib import Path

from harness import PLAIN, Project, kernel, run
from readers import needed_beyond_the_system

# ctypes would bind every symbol at once, also those of code that never runs.
LOADER = """
import ctypes, os, sys
libc = ctypes.CDLL(None)
libc.dlopen.restype = libc.dlsym.restype = ctypes.c_void_p
libc.dlerror.restype = ctypes.c_char_p
handle = libc.dlopen(os.fsencode(sys.argv[1]), os.RTLD_LAZY)
assert handle, libc.dlerror()
ctypes.CFUNCTYPE(None)(libc.dlsym(ctypes.c_void_p(handle), b"host_view"))()
"""


def build_recorder(project: Project):
    name = "runtime_recorder.cpp"
    files = {name: Path(__file__).with_name(name).read_text()}
    project.library(kernel("k", "cpu", [name]), files).build(PLAIN)
    return project.shared_object(PLAIN)


def host_view(library, recorder):
    """What it registers, and in turn what its initialisers and `host_view()` print and launch."""
    with tempfile.TemporaryDirectory() as folder:
        for name in needed_beyond_the_system(library):
            if not name.startswith(("ld-linux", "libdl.", "librt.")):
                Path(folder, name).symlink_to(recorder)
        env = {"LD_LIBRARY_PATH": folder}
        printed = run(sys.executable, "-I", "-S", "-c", LOADER, library, env=env).stdout
    names = dict(re.findall(r"^(?:kernel|variable) (0x\w+) (\S+)", printed, re.MULTILINE))
    lines = re.sub(r"0x\w+", lambda address: names[address[0]], printed).splitlines()
    registered = {line for line in lines if line.startswith(("kernel ", "variable "))}
    return sorted(registered), [line for line in lines if line not in registered]
