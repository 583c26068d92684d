"""Leaves out the tests that this host cannot run, and lists them by name at the end.

PYTEST_DONT_REWRITE, since conftest.py imports this before pytest loads it as a plugin.
"""

import os
from collections import defaultdict

import pytest
from harness import has_namespaces

LEFT_OUT = "left out: "


def require(condition: object, reason: str) -> None:
    """The project's CI sets KBUILD_TEST_ALL, so that it leaves out nothing."""
    if condition:
        return
    if os.environ.get("KBUILD_TEST_ALL"):
        pytest.fail(f"KBUILD_TEST_ALL forbids leaving this test out: {reason}", pytrace=False)
    pytest.skip(LEFT_OUT + reason)


def pytest_itemcollected(item: pytest.Item) -> None:
    if "podman" in item.fixturenames:
        item.add_marker(pytest.mark.needs_namespaces)
        item.add_marker(pytest.mark.needs_root)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("needs_namespaces"):
        require(has_namespaces(), "this host allows no namespaces")
    if item.get_closest_marker("needs_root"):
        require(os.geteuid() == 0, "the user is not root")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    names = defaultdict(list)
    for report in terminalreporter.stats.get("skipped", []):
        _, _, message = report.longrepr
        if reason := message.partition(LEFT_OUT)[2]:
            names[reason].append(report.nodeid)
    for reason, tests in sorted(names.items()):
        terminalreporter.section(f"{len(tests)} left out, because {reason}")
        for name in sorted(tests):
            terminalreporter.line(name)
