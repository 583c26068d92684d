"""What the tests of the runners without namespaces share."""

from harness import KBUILD, PLAIN, SUPERVISOR, kernel, run
from locked_down import locked_down

RUNNERS = ["seccomp", "none"]


# Makes a call through the loader's own function, so nothing translates it.
RAW_CALL = """
import ctypes as c, os, sys
def call(number, *arguments):
    function = c.CFUNCTYPE(c.c_long, c.c_long, c.c_void_p)(int(sys.argv[1]))
    return function(number, (c.c_long * 6)(*arguments))
"""


def library(project, source="", **keys):
    return project.library(kernel("k", "cpu", ["k.cpp"], **keys), {"k.cpp": source})


def shell(runner, *command):
    return "shell", "--variant", PLAIN, "--runner", runner, "--", *command


def on_host(project, features, *arguments, **options):
    """PATH has no container engine."""
    env = {**project.env, "PATH": ""}
    return run(*locked_down(*features), KBUILD, *arguments, env=env, cwd=project.path, **options)


def loader_address(layers, function):
    (nm,) = layers["gcc-14"].glob("bin/x86_64-*-gnu-nm")
    lines = run(nm, "-C", SUPERVISOR.with_name("kbuild-loader")).stdout.splitlines()
    return next(str(int(x.split()[0], 16)) for x in lines if f" kbuild::guest::{function}(" in x)
