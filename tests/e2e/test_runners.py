"""Every runner gives bubblewrap's bytes. No sandbox at all is explicit, marked and kept apart."""

import json
import os
import re
import signal

import pytest
from harness import (
    CPU,
    CUDA,
    PLAIN,
    ROCM,
    gpu_source,
    kernel,
    returning,
    run,
    snapshot,
    wait_until,
    wrapped_sandbox,
    write_program,
)

ALL_BACKENDS = (CPU, "--variant", CUDA, "--variant", ROCM, "--gpu-arch=9.0,gfx942")


def three_backends(project):
    tables = kernel("a", "cpu", ["k.cpp"]) + kernel("b", "cuda", ["k.cu"])
    tables += kernel("c", "rocm", ["k.cu"])
    hidden = (
        "namespace { __global__ void unnamed() {} }\nvoid* address() { return (void*)unnamed; }\n"
    )
    source = "#include <cassert>\nconst char* f(int x) { assert(x); return __FILE__; }\n"
    return project.torch(tables, {"k.cpp": source, "k.cu": gpu_source() + hidden})


@pytest.fixture
def no_bubblewrap(tmp_path):
    write_program(tmp_path / "bin/bwrap", "echo 'bwrap: setting up uid map' >&2; exit 1")
    write_program(tmp_path / "bin/docker", "echo 'no daemon' >&2; exit 1")
    return {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}


@pytest.fixture
def only_engines(tmp_path, no_bubblewrap):
    write_program(tmp_path / "bin/kbuild-supervisor", "echo 'no filters' >&2; exit 1")
    return no_bubblewrap


@pytest.fixture(scope="module")
def by_bubblewrap(make_project, tmp_path_factory):
    project = three_backends(make_project(tmp_path_factory.mktemp("bubblewrap")))
    project.result = project.build(*ALL_BACKENDS)
    assert project.result["runner"] == "bubblewrap"
    return project


def build_with_notice(project, runner, *arguments, env):
    result = project.kbuild("build", "--json", "--variant", *arguments, env=env)
    (notice,) = (line for line in result.stderr.splitlines() if "sandbox: " in line)
    built = json.loads(result.stdout)
    assert f"sandbox: {runner}" in notice and built["runner"] == runner
    return built


@pytest.mark.needs_namespaces
def test_seccomp_takes_over_and_gives_the_same_bytes(
    make_project, tmp_path, by_bubblewrap, no_bubblewrap
):
    project = three_backends(make_project(tmp_path / 'a,"b: c'))
    result = build_with_notice(project, "seccomp", *ALL_BACKENDS, env=no_bubblewrap)
    assert project.tree() == by_bubblewrap.tree()
    assert result["speedups"] == by_bubblewrap.result["speedups"]


def test_podman_comes_next_and_gives_the_same_bytes(
    make_project, tmp_path, by_bubblewrap, podman, only_engines
):
    project = three_backends(make_project(tmp_path / 'a,"b: c'))
    build_with_notice(project, "podman", *ALL_BACKENDS, env=podman | only_engines)
    assert project.tree() == by_bubblewrap.tree()


def test_an_engine_comes_before_a_runner_that_enforces_less(machine, tmp_path, podman):
    no_landlock = "case $1 in --landlock-version) echo 0; exit;; --unshare-all) exit 1;; esac"
    env = podman | wrapped_sandbox(tmp_path, no_landlock)
    build_with_notice(machine("one"), "podman", PLAIN, env=env)
    env["PATH"] = tmp_path / "bin"
    build_with_notice(machine("two"), "seccomp", PLAIN, env=env)


@pytest.mark.needs_namespaces
@pytest.mark.parametrize(("one", "other"), [("bubblewrap", "seccomp"), ("seccomp", "bubblewrap")])
def test_two_runners_share_the_cache_and_verify_each_other(machine, one, other):
    project = machine("one")
    project.build(PLAIN, "--runner", one)
    assert project.kbuild("verify", "--runner", other).stdout == f"build/{PLAIN}: identical\n"
    project.write({"value.h": "#define VALUE 8\n"})
    result = project.build(PLAIN, "--runner", other)
    assert (result["runner"], result["compiles"]) == (other, {"run": 1, "cached": 3})
    assert project.answer() == 8


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_an_engine_shows_a_command_what_bubblewrap_does(machine, podman, tmp_path, engine):
    """Podman also takes Docker's commands."""
    write_program(tmp_path / "bin/docker", 'exec podman "$@"')
    podman["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    project = machine("one")
    script = "env | sort; cat /proc/sys/kernel/hostname; wc -l /proc/net/dev; touch /opt/x /x"

    def seen(runner):
        shell = ("shell", "--variant", PLAIN, "--runner", runner, "--", "bash", "-c", script)
        result = project.kbuild(*shell, env={**podman, "TOKEN": "secret"}, status=1)
        return result.stdout, result.stderr.count("Read-only file system")

    assert seen(engine) == seen("bubblewrap")


def test_a_docker_that_remaps_users(machine, podman, tmp_path):
    """Podman stands in, with the mapping that such a daemon applies unless it is told not to."""
    body = """
        case " $* " in
          *" --version "*) echo Docker version 28.0.0 ;;
          *" info "*) echo "[name=seccomp,profile=builtin $REPORTED]" ;;
          *" --userns=host "*) exec podman "$@" ;;
          *" run "*) shift 2; exec podman run --uidmap=0:100000:65536 "$@" ;;
          *) exec podman "$@" ;;
        esac
    """
    write_program(tmp_path / "bin/docker", body)
    env = {**podman, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    project = machine("one")
    project.fail("build", "--variant", PLAIN, "--runner=docker", env=env)
    project.build(PLAIN, "--runner=docker", env={**env, "REPORTED": "name=userns"})
    assert project.answer() == 7


def test_ctrl_c_removes_the_container(project, podman):
    endless = "constexpr int spin() { for (long i = 0; i >= 0; ++i) {} return 0; }\n"
    limits = ["-fconstexpr-loop-limit=2000000000", "-fconstexpr-ops-limit=4000000000"]
    table = kernel("k", "cpu", ["k.cpp"], cxx_flags=limits)
    project.library(table, {"k.cpp": endless + "constexpr int never = spin();\n"})

    def containers(*options):
        return run(
            "podman", "ps", "--no-trunc", "--format={{.Command}}", *options, env=podman
        ).stdout

    with project.start("build", "--variant", PLAIN, "--runner=podman", env=podman) as build:
        wait_until(lambda: "k.cpp" in containers(), build)
        build.send_signal(signal.SIGINT)
        assert build.wait() == 130
    assert containers("--all") == ""


def test_no_sandbox_is_never_the_default(machine, tmp_path, only_engines):
    env = {"PATH": tmp_path / "bin", "KBUILD_HOME": tmp_path / "empty"}
    error = machine("one").fail("build", "--variant", PLAIN, env=env)
    in_order = ("uid map", "no filters", "podman is not", "no daemon", "KBUILD_RUNNER=none")
    assert re.search(".*".join(in_order), error, re.DOTALL), error
    assert not (tmp_path / "empty").exists()


def test_no_sandbox_has_every_speedup_repeats_its_bytes_and_is_marked(make_project, tmp_path):
    project, again = (three_backends(make_project(tmp_path / x)) for x in ("first", "else where"))
    for each in (project, again):
        speedups = each.build(*ALL_BACKENDS, "--runner=none")["speedups"]
        assert speedups["split"] > 0 == speedups["whole"]
    assert project.tree() == again.tree()
    for variant in (CPU, CUDA, ROCM):
        statement = json.loads(
            (project.path / "build" / variant / "provenance.intoto.json").read_text()
        )
        assert statement["predicate"]["buildDefinition"]["internalParameters"]["runner"] == "none"
    project.kbuild("verify", "--variant", CPU)
    project.write({"k.cpp": "mistake"})
    assert "\nk.cpp:1:1: error" in project.fail("build", "--variant", CPU, "--runner=none")


def test_no_sandbox_can_finish_a_layer(project, layers, no_bubblewrap):
    name = "manylinux-gcc-14"
    link = project.env["KBUILD_HOME"] / "v1/layers" / layers[name].parent.name
    link.unlink()
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(3)})
    project.build(PLAIN, "--runner=none", env=no_bubblewrap)
    assert snapshot(link / "root") == snapshot(layers[name])
    assert project.answer() == 3
    assert "lacks manylinux" in project.fail("build", "--variant", PLAIN, "--offline")


def test_unsandboxed_results_reach_no_sandboxed_build(machine, tmp_path):
    env = {"KBUILD_REMOTE_CACHE": tmp_path / "shared"}
    first = machine("first")
    first.build(PLAIN, "--runner=none", env=env)
    assert not (first.env["KBUILD_HOME"] / "cache/v1").exists()
    assert machine("second").build(PLAIN, "--runner=none", env=env)["compiles"]["run"] == 0
    assert first.build(PLAIN, env=env)["compiles"]["run"] == 4
