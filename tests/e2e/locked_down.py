"""locked_down.py [FEATURE]... -- COMMAND: runs it without namespaces, nor the named features."""

import ctypes
import errno
import os
import struct
import sys

# By their numbers on x86-64.
NAMESPACES = {"mount": 165, "unshare": 272, "setns": 308}
FEATURES = {"landlock": 444, "ptrace": 101, "seccomp": 317}
CLONE, CLONE3, CLONE_NEWUSER, CLONE_NEWNS = 56, 435, 0x10000000, 0x20000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, FILTER_MODE = 22, 38, 2


def load(offset):
    return struct.pack("HBBI", 0x20, 0, 0, offset)


def skip_unless(test, value, count):
    return struct.pack("HBBI", {"equal": 0x15, "any bit": 0x45}[test], 0, count, value)


def give(error):
    return struct.pack("HBBI", 0x06, 0, 0, 0x50000 | error if error else 0x7FFF0000)


def locked_down(*features):
    """The words that go before a command."""
    return sys.executable, "-I", "-S", __file__, *features, "--"


def main():
    end = sys.argv.index("--")
    errors = dict.fromkeys(NAMESPACES.values(), errno.EPERM) | {CLONE3: errno.ENOSYS}
    errors |= {FEATURES[name]: errno.ENOSYS for name in sys.argv[1:end]}
    code = load(0) + b"".join(skip_unless("equal", n, 1) + give(e) for n, e in errors.items())
    code += skip_unless("equal", CLONE, 3) + load(16)
    code += skip_unless("any bit", CLONE_NEWUSER | CLONE_NEWNS, 1) + give(errno.EPERM) + give(0)
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(held))
    libc = ctypes.CDLL(None)
    assert libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
    assert libc.prctl(PR_SET_SECCOMP, FILTER_MODE, program, 0, 0) == 0
    os.execvp(sys.argv[end + 1], sys.argv[end + 1 :])


if __name__ == "__main__":
    main()
