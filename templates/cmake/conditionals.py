"""Reads a file's #if groups, for the scripts that decide what hipify may change."""

import re
from dataclasses import dataclass
from itertools import pairwise

COMMENT_OR_TEXT = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.S)
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|el|endif)(?:.*\\\r?\n)*.*", re.MULTILINE)
SPEAKS_OF_ROCM = re.compile(r"(?<![A-Za-z])(hip|HIP|rocm|ROCM|ROCm|AMD)")
TESTS_FOR_HIPCC = re.compile(r"__HIP(CC)?__")
# Those of CUDA's macros that hipify turns into ROCm's.
RENAMED = re.compile(r"\b(__CUDACC__|USE_CUDA|CUDA_VERSION)\b")
DEFINES_BY_RENAMED = re.compile(r"#\s*define\s+\w+(.*\\\r?\n)*.*" + RENAMED.pattern)
TESTS_FOR_NO_CUDA = re.compile(r"(ifndef|!\s*defined)[\s(]*" + RENAMED.pattern)


@dataclass
class Branch:
    test: str  # Its directive. Neither this nor the body has comments or the text of literals.
    test_lines: range
    body: str
    lines: range


@dataclass
class Conditional:
    branches: list[Branch]

    def line(self) -> int:
        return self.branches[0].test_lines.start

    def tests(self) -> str:
        return "\n".join(branch.test for branch in self.branches)

    def has_branch_for_rocm(self) -> bool:
        """Whether it has one for CUDA and another for ROCm, which hipify would cut off."""
        at = next((i for i, it in enumerate(self.branches) if RENAMED.search(it.test)), None)
        if at is None:
            return False
        for_cuda, others = self.branches[at : at + 1], self.branches[at + 1 :]
        counterpart = TESTS_FOR_HIPCC if "__CUDACC__" in for_cuda[0].test else SPEAKS_OF_ROCM
        if TESTS_FOR_NO_CUDA.search(for_cuda[0].test):
            for_cuda, others = others, for_cuda
        elif any(counterpart.search(other.test) for other in others):
            return True
        # A source that counts on hipify has its GPU code in CUDA's branch, and may speak of ROCm
        # in either.
        code = "".join(branch.test + branch.body for branch in for_cuda)
        marks = [mark for mark in ("__global__", "__device__", "<<<") if mark in code]
        return not SPEAKS_OF_ROCM.search(code) and any(
            SPEAKS_OF_ROCM.search(other.test + other.body)
            and not re.search(r"#\s*error", other.body)
            and all(mark in other.body for mark in marks)
            for other in others
        )


def conditionals(text: str) -> list[Conditional]:
    code = COMMENT_OR_TEXT.sub(lambda found: " " + "\n" * found[0].count("\n"), text)
    found = []
    unclosed: list[list[tuple[re.Match[str], range]]] = []
    line, counted = 1, 0
    for directive in DIRECTIVE.finditer(code):
        line += code.count("\n", counted, directive.start())
        counted = directive.start()
        if directive[1] == "if":
            unclosed.append([])
        if unclosed:
            unclosed[-1].append((directive, range(line, line + directive[0].count("\n") + 1)))
        if unclosed and directive[1] == "endif":
            parts = unclosed.pop()
            branches = [
                Branch(test[0], lines, code[test.end() : end.start()], range(lines.stop, last[0]))
                for (test, lines), (end, last) in pairwise(parts)
            ]
            found.append(Conditional(branches))
    return found
