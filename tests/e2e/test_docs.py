"""The manual's commands run, its options exist, and its links lead somewhere."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from harness import KBUILD, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def shell_blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_tutorial(project, hub):
    env = {**project.env, **hub.env, "GIT_CONFIG_GLOBAL": os.devnull}
    env["PATH"] = f"{KBUILD.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.org"}
    script = "".join(shell_blocks(ROOT / "docs/tutorial.md"))
    output = run("bash", "-ec", script, cwd=project.path, env=env).stdout
    assert all(text in output for text in ("3 passed", "identical", "tensor([3., 3.])"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_link(page):
    text = page.read_text()
    lines = "".join(shell_blocks(page)).splitlines() + re.findall(r"`(kbuild [^`]+)`", text)
    for line in lines:
        if line.startswith("kbuild ") and "COMMAND" not in line:
            words = shlex.split(line, comments=True)
            command = words[1 : 3 if words[1] in ("store", "toolchain") else 2]
            known = run(KBUILD, *command, "--help").stdout.replace(",", " ").split()
            assert {word for word in words if re.match(r"--\w", word)} <= set(known), line

    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in headings]
