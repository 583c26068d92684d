"""Shards, run by hand and by Slurm, give a local build's bytes."""

import base64
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from fronts import Front, Refusal
from harness import BWRAP, KBUILD, PLAIN, Gate, run, snapshot, write_program
from servers import ON_SLURM

SECOND = "library-cu130-x86_64-linux"


@pytest.fixture
def local_tree(machine):
    project = machine("local")
    project.build(PLAIN)
    return project.tree()


def test_two_shards_add_up_to_one_build(machine, nginx):
    def two_variants(name):
        project = machine(name)
        table = '[kernel.gpu]\nbackend = "cuda"\ndepends = []\nsrc = ["k.cu"]\n'
        project.edit("build.toml", "[library]\n", "[library]\n" + table)
        return project.write({"k.cu": "__global__ void k() {}\n"})

    selection = (PLAIN, "--variant", SECOND, "--gpu-arch=9.0")
    local = two_variants("local")
    total = local.build(*selection)["compiles"]["run"]
    remote = ("--remote-cache", nginx.url)
    counts = []
    for index in (2, 1):
        shard = two_variants(f"shard-{index}")
        counts.append(shard.build(*selection, *remote, f"--shard={index}/2")["compiles"]["run"])
        assert not (shard.path / "build").exists()
    assert sum(counts) == total and all(counts)
    assembler = two_variants("assembler")
    assert assembler.build(*selection, *remote)["compiles"]["run"] == 0
    assert assembler.tree() == local.tree()


def test_the_split_follows_the_timings_file_and_not_the_cache(machine):
    def split(*options):
        shards = project.json("list-shards", "--variant", PLAIN, "--shards=2", *options)["shards"]
        return [[entry["source"] for entry in shard["compiles"]] for shard in shards]

    project = machine("one")
    before = split()
    project.build(PLAIN, "--record-timings=times.json")
    assert split() == before
    timings = json.loads((project.path / "times.json").read_text())
    timings["seconds"][PLAIN]["c.cpp"] += 1000
    project.write({"times.json": json.dumps(timings)})
    assert split("--timings=times.json") == [["c.cpp"], ["a.cpp", "b.cpp", "d.cpp"]]


def test_a_killed_shard_leaves_its_work_to_the_assembly(machine, local_tree, tmp_path):
    remote = ("--remote-cache", tmp_path / "shared")
    machine("first").build(PLAIN, *remote, "--shard=1/2")
    gate = Gate(tmp_path, ".cpp")
    build = ("build", "--variant", PLAIN, *remote, "--shard=2/2")
    with machine("second").start(*build, env=gate.env) as shard:
        gate.wait_for(shard)
        shard.kill()
        gate.open()
    assembler = machine("assembler")
    assert assembler.build(PLAIN, *remote)["compiles"] == {"run": 2, "cached": 2}
    assert assembler.tree() == local_tree


@pytest.mark.parametrize(
    "options",
    [
        ["--shard=1/2"],
        ["--shard=0/2", "--remote-cache=x"],
        ["--shard=3/2", "--remote-cache=x"],
        ["--shard=1/2", "--remote-cache=x", "--remote-cache-read-only"],
        ["--shards=2", "--remote-cache=x"],
        ["--executor=slurm"],
        ["--executor=pbs"],
    ],
)
def test_options_that_cannot_work(machine, options):
    assert "hint:" in machine("one").fail("build", "--variant", PLAIN, *options, status=2)


def test_slurm(machine, local_tree, slurm, nginx):
    project = machine("submitter")
    project.env |= {**slurm, "KBUILD_REMOTE_CACHE_TOKEN": "secret"}
    build = ("build", "--variant", PLAIN, *ON_SLURM, "--remote-cache", f"{nginx.url}/token")
    # A shard that got this folder for its scratch space could not start.
    env = {"SBATCH_EXPORT": "ALL", "TMPDIR": "/dev/null/absent"}
    first = project.kbuild(*build, "--shards=2", "--slurm-time=5", "--json", env=env)
    result = json.loads(first.stdout)
    assert (result["slurm"]["compiles_run"], result["compiles"]["run"]) == (4, 0), first.stderr
    assert re.search(r"shard 2: \[\d/\d\] compile", first.stderr)
    assert project.tree() == local_tree

    jobs = run("scontrol", "show", "job", result["slurm"]["job"], env=slurm).stdout
    assert jobs.count("MinMemoryNode=2862M") == jobs.count("TimeLimit=00:05:00") == 2
    assert project.json(*build)["slurm"]["job"] is None


def test_slurm_brings_back_a_compiler_error(machine, slurm, tmp_path):
    project = machine("submitter").write({"c.cpp": "int c() { return mistake; }\n"})
    build = ("build", "--variant", PLAIN, *ON_SLURM, "--remote-cache", tmp_path / "shared")
    assert "c.cpp:1:18: error: 'mistake' was not declared" in project.fail(*build, env=slurm)
    assert "invalid partition" in project.fail(*build, "--slurm-partition=absent", env=slurm)
    assert not (project.path / "build").exists()


def submitted_job(build):
    return next(line.split()[-1] for line in build.stderr if "as Slurm job" in line)


def test_slurm_behind_a_proxy_with_a_password(machine, slurm, nginx):
    """Only the proxy leads to the cache: its own address refuses every request."""
    project, password = machine("submitter"), "made-up-password"
    login = "Basic " + base64.b64encode(f"me:{password}".encode()).decode()
    options = (*ON_SLURM, "--shards=1", "--slurm-partition=later", "--json")
    with Front(nginx.url) as proxy, Front(nginx.url) as direct:
        direct.fault = lambda _: Refusal(403)
        options += ("--remote-cache", direct.url)
        proxy.fault = lambda x: None if x.headers["Proxy-Authorization"] == login else Refusal(407)
        env = {**slurm, "no_proxy": None, "NO_PROXY": None}
        env["http_proxy"] = proxy.url.replace("//", f"//me:{password}@")
        with project.start("build", "--variant", PLAIN, *options, env=env) as build:
            job = run("scontrol", "show", "job", submitted_job(build), env=slurm).stdout
            folder = Path(re.search("WorkDir=(.*)", job)[1])
            holders = [name for name, data in snapshot(folder).items() if password.encode() in data]
            assert (holders, folder.stat().st_mode & 0o077) == (["variables/http_proxy"], 0)
            run("scontrol", "update", "PartitionName=later", "State=UP", env=slurm)
            output, errors = build.communicate()
    result = json.loads(output)
    assert (result["slurm"]["compiles_run"], result["compiles"]["run"]) == (4, 0), errors
    assert password not in job + output + errors and not folder.exists()


@pytest.mark.needs_namespaces
def test_a_full_disk_on_a_node(machine, slurm, tmp_path):
    """The job is held in the queue, while its script runs with a small TMPDIR."""
    project, small = machine("submitter"), tmp_path / "small"
    project.write({"c.cpp": "char large[2'000'000] = {1};\n"})
    options = (*ON_SLURM, "--shards=1", "--slurm-partition=later", "--remote-cache", tmp_path / "c")
    with project.start("build", "--variant", PLAIN, *options, env=slurm) as build:
        job = run("scontrol", "show", "job", submitted_job(build), env=slurm).stdout
        folder, store = re.search("WorkDir=(.*)", job)[1], project.env["KBUILD_HOME"] / "v1"
        node = [BWRAP, "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", small]
        task = ["sh", f"{folder}/shard.sh", store, KBUILD, "auto"]
        env = {"SLURM_ARRAY_TASK_ID": 1, "TMPDIR": small}
        error = run(*node, *task, env=env, cwd=folder, status=1).stderr
    assert f"the node's TMPDIR, {small}, has no room left" in error and "KBUILD_" not in error


def test_slurm_survives_a_cancelled_shard_and_an_edit(machine, local_tree, slurm, tmp_path):
    project = machine("submitter")
    options = (*ON_SLURM, "--shards=9", "--slurm-partition=later", "--remote-cache", tmp_path / "c")
    with project.start("build", "--variant", PLAIN, *options, "--json", env=slurm) as build:
        job = submitted_job(build)
        project.write({"value.h": "#error too late\n"})
        run("scancel", f"{job}_3", env=slurm)
        run("scontrol", "update", "PartitionName=later", "State=UP", env=slurm)
        output, errors = build.communicate()
    result = json.loads(output)
    assert result["slurm"]["lost"] == 1, errors
    assert result["slurm"]["compiles_run"] + result["compiles"]["run"] == 4
    assert project.tree() == local_tree


def test_slurm_waits_for_a_result_that_shows_late(machine, slurm, tmp_path):
    """The shard is held in the queue, while squeue says that it has ended."""
    ended = f'{shutil.which("squeue")} "$@" | sed -E "s/ [A-Z]+ / COMPLETED /"'
    write_program(tmp_path / "bin/squeue", ended)
    env = {**slurm, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    options = (*ON_SLURM, "--shards=1", "--slurm-partition=later", "--remote-cache", tmp_path / "c")
    with machine("one").start("build", "--variant", PLAIN, *options, "--json", env=env) as build:
        assert any("waiting for its result" in line for line in build.stderr)
        run("scontrol", "update", "PartitionName=later", "State=UP", env=slurm)
        result = json.loads(build.communicate()[0])
    assert (result["slurm"]["lost"], result["compiles"]["run"]) == (0, 0)


def test_slurm_on_a_disk_that_remembers_what_it_lacked(machine, slurm, build_shim, tmp_path):
    env = {**slurm, "LD_PRELOAD": build_shim("nfs_shim.cpp"), "NFS_FOLDER": tmp_path}
    options = (*ON_SLURM, "--shards=1", "--remote-cache", tmp_path / "shared")
    result = machine("submitter").build(PLAIN, *options, env=env)
    assert (result["slurm"]["lost"], result["compiles"]["run"]) == (0, 0)


def test_ctrl_c_cancels_only_its_own_jobs(machine, slurm, tmp_path):
    other = run("sbatch", "--parsable", "--partition=later", "--wrap=true", env=slurm).stdout
    options = (*ON_SLURM, "--slurm-partition=later", "--remote-cache", tmp_path / "shared")
    with machine("submitter").start("build", "--variant", PLAIN, *options, env=slurm) as build:
        submitted_job(build)
        build.send_signal(signal.SIGINT)
        assert build.wait() == 130
    assert run("squeue", "--noheader", "--format=%i", env=slurm).stdout == other
