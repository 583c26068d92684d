"""The workflows that `kbuild ci` writes, and the one that releases kbuild."""

import os
import re
import shutil
import sys

import pytest
import yaml
from extensions import answering, write_extension
from harness import (
    KBUILD,
    PLAIN,
    ROOT,
    Project,
    gpu_source,
    kernel,
    returning,
    run,
    write_program,
)
from pipelines import PROVIDERS, GitHub, Job, each_provider, pin_of
from releases import HUB, as_published, variants_of

FOLDER = "it's: $a ${{ kernel }}"
LIBRARY_CUDA = "library-cu130-x86_64-linux"
SOME_RELEASE = ["--kbuild-url=https://example.org/$a'b.tar.gz", "--kbuild-pin=" + "0" * 64]
EVERYTHING = [*SOME_RELEASE, "--sign", "--shards=3", "--gpu-runner=gpu", "--gpu-runner=a: b, $c"]
CHECK_SCHEMA = [sys.executable, "-m", "check_jsonschema", "--builtin-schema"]
S3 = ["--remote-cache=s3://bucket/it's $a", "--platform=x86_64,aarch64"]


def in_repository(project, tmp_path):
    """Moves the project into a subfolder of a new repository. Gives both."""
    repository = Project(tmp_path / "repository", {})
    repository.commit()
    return repository, Project(project.path.rename(repository.path / FOLDER), project.env)


def test_the_validators_pass_every_kind_of_project(make_project, tmp_path):
    repository = Project(tmp_path / "repository", {})
    repository.commit()
    cpu, cuda = kernel("k", "cpu", ["k.cpp"]), kernel("g", "cuda", ["k.cu"])
    files = {"k.cpp": "", "k.cu": ""}
    kinds = {
        "kernel": (
            lambda x: x.torch(cpu + cuda + HUB, files),
            [*EVERYTHING, *S3, "--pypi-variant=it's $a*"],
        ),
        "library": (lambda x: x.library(cpu, files), ["--no-pages", "--timeout=7"]),
        "extension": (
            lambda x: write_extension(x, answering("demo._C", "cpu", 1)),
            [*EVERYTHING, "--pypi"],
        ),
    }
    said = {}
    for name, (write, options) in kinds.items():
        project = make_project(tmp_path, f"repository/{FOLDER}/{name}")
        write(project).edit("build.toml", 'name = "demo"', f'name = "{name}"')
        if name == "kernel":
            (project.path / "torch-ext/demo").rename(project.path / "torch-ext/kernel")
        for provider in PROVIDERS:
            said[name] = project.kbuild("ci", "--provider", provider, *options).stderr

    assert shutil.which("shellcheck")
    run("actionlint", cwd=repository.path)
    gitlab = [repository.path / ".gitlab-ci.yml", *repository.path.glob(".gitlab/*.yml")]
    run(*CHECK_SCHEMA, "vendor.gitlab-ci", *gitlab)
    actions = list(repository.path.glob(".github/actions/*/action.yml"))
    run(*CHECK_SCHEMA, "vendor.github-actions", *actions)
    scripts = list(repository.path.glob(".git*/**/steps.sh"))
    run("shellcheck", *scripts)
    assert (len(gitlab), len(actions), len(scripts)) == (4, 3, 6)
    for step in yaml.safe_load(actions[0].read_text())["runs"]["steps"]:
        run("shellcheck", "--shell=bash", "-", input="set -e\n" + step.get("run", ""))

    def text(path):
        return (repository.path / path).read_text()

    assert "{{ secrets." not in text(".github/workflows/kbuild-extension-quick.yml")
    quick = yaml.safe_load(text(".github/workflows/kbuild-kernel-quick.yml"))
    steps = [step for job in quick["jobs"].values() for step in job["steps"]]
    with_keys = [step["name"] for step in steps if "secrets.AWS_SECRET_ACCESS_KEY" in str(step)]
    assert with_keys == ["Build", "Compare the GPU code"]
    assert "secrets.HF_TOKEN" in text(".github/workflows/kbuild-kernel-release.yml")
    assert "{{ secrets." not in text(".github/workflows/kbuild-library-release.yml")
    assert "--wheel-version" not in text(".gitlab/kbuild-extension/steps.sh")
    assert "gpu" not in text(".gitlab/kbuild-extension.yml")
    assert "there is no GPU job" in said["extension"]
    assert "a fork's run cannot read" in said["library"]
    jobs = yaml.safe_load(text(".gitlab/kbuild-kernel.yml"))
    assert jobs["kbuild-kernel-quick-gpu-2"]["tags"] == ["a: b", "$$c"]

    limits, rights = set(), {}
    for file in repository.path.glob(".github/workflows/*.yml"):
        workflow = yaml.safe_load(file.read_text())
        for name, job in workflow["jobs"].items():
            limits.add(job["timeout-minutes"])
            granted = job.get("permissions", workflow["permissions"])
            if writes := [right for right, level in granted.items() if level == "write"]:
                rights[f"{file.stem.split('-')[1]} {name}"] = writes
    assert {7, 180} <= limits
    assert {name: writes for name, writes in rights.items() if "extension" not in name} == {
        "kernel publish": ["id-token"],
        "kernel pypi": ["id-token"],
        "kernel wheels": ["contents", "pages"],
        "library wheels": ["contents"],
    }
    # Every job extends this one.
    assert jobs[".kbuild-kernel"]["timeout"] == "180 minutes"
    library = Project(repository.path / FOLDER / "library", project.env)
    assert "no wheel for PyPI" in library.fail("ci", "--pypi", "--overwrite", status=2)


def test_a_team_s_files_stay(python_kernel):
    assert len(python_kernel.json("ci")["files"]) == 5
    assert "--overwrite" in python_kernel.fail("ci")
    python_kernel.write({".gitlab-ci.yml": "ours"})
    result = python_kernel.kbuild("ci", "--provider=GitLab", "--overwrite")
    assert "`- local: .gitlab/kbuild-demo.yml`" in result.stderr
    assert (python_kernel.path / ".gitlab-ci.yml").read_text() == "ours"
    python_kernel.write({".gitlab-ci.yml": "include: .gitlab/kbuild-demo.yml"})
    assert "local:" not in python_kernel.kbuild("ci", "--provider=gitlab", "--overwrite").stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--kbuild-url=https://example.org/k.tar.gz"], 2, "do not name a release"),
        (["--provider=gitlub"], 2, "did you mean"),
        (["--provider=gitlab", "--shards=50"], 2, "at most 49"),
        (["--timeout=0"], 2, "minutes above 0"),
        (["--remote-cache=/folder"], 2, "that runners can share"),
        (["--remote-cache=https://me:secret@example.org"], 2, "leave out any password"),
        (["--remote-cache=s3://"], 2, "a bucket's name"),
        (["--gpu-runner=a,,b"], 2, "empty label"),
        (["--gpu-runner", ""], 2, "empty label"),
        (["--gpu-runner=${{ secrets.HF_TOKEN }}"], 1, "as an expression"),
    ],
)
def test_bad_options_write_nothing(python_kernel, options, status, message):
    assert message in python_kernel.fail("ci", *options, status=status)
    assert list(python_kernel.path.glob(".git*")) == []


@each_provider
def test_a_fork_s_request_is_tested_and_compared(
    provider, project, tarball, tmp_path, pipeline_for
):
    tables = kernel("k", "cpu", ["k.cpp"])
    tables += kernel("g", "cuda", ["k.cu"], cuda_capabilities=["9.0"])
    variants = f'[variants]\ninclude = ["{PLAIN}", "{LIBRARY_CUDA}"]\n'
    files = {"k.cpp": returning(1), "k.cu": gpu_source(), "kbuild.toml": variants}
    project.library(tables, {**files, "test/it_test.py": "def test_it():\n    assert False\n"})
    repository, project = in_repository(project, tmp_path)
    pipeline = pipeline_for(provider, repository, project, tarball, "--gpu-runner=gpu")
    base = repository.commit()
    project.edit("k.cu", "*= 2", "*= 3")
    repository.commit()

    pipeline.pull_request(base, fork=True)
    failures = pipeline.failures()
    # GitHub's check to require.
    assert (failures.pop("result", None) is not None) == (provider == "github")
    (log,) = failures.values()
    assert "1 failed" in log
    assert re.search(r"\| sm_90 \| changed \|.*twice_kernel", pipeline.summary)


@each_provider
def test_only_the_team_s_code_reaches_the_gpu(provider, python_kernel, tarball, pipeline_for):
    python_kernel.edit("build.toml", '"cpu", "cuda", "rocm"', '"cuda"')
    pipeline = pipeline_for(provider, python_kernel, python_kernel, tarball, "--gpu-runner=gpu")
    base = python_kernel.commit()
    pipeline.pull_request(base, fork=True)
    assert (pipeline.failures(), pipeline.named("gpu")) == ({}, [])
    pipeline.pull_request(base)
    assert (pipeline.failures(), len(pipeline.named("gpu"))) == ({}, 1)


def test_a_runner_without_its_gpu_stops_a_release(python_kernel, tarball, pipeline_for):
    python_kernel.edit("build.toml", '"cpu", "cuda", "rocm"', '"cuda"')
    project = python_kernel.write({"tests/test_it.py": "def test_it():\n    pass\n"})
    project.kbuild("lock")
    pipeline = pipeline_for("github", project, project, tarball, "--gpu-runner=gpu")
    pipeline.tag("v1.0")
    (log,) = pipeline.failures().values()
    assert ("finds no GPU" in log, pipeline.named("publish")) == (True, [])


@each_provider
def test_a_release_publishes(provider, python_kernel, tarball, hub, tmp_path, pipeline_for):
    python_kernel.edit("build.toml", ', "rocm"', "")
    test = "import demo, os\ndef test_it():\n    assert 'HF_TOKEN' not in os.environ\n"
    python_kernel.write({"tests/test_it.py": test, "torch-ext/demo/run.py": ""})
    (python_kernel.path / "torch-ext/demo/run.py").chmod(0o755)
    repository, project = in_repository(python_kernel, tmp_path)
    project.kbuild("lock")
    pipeline = pipeline_for(provider, repository, project, tarball, "--shards=2")
    pipeline.variables = {"KBUILD_CI_REPLACE_PAGES": "true"}
    pipeline.tag("v1.2.0")
    assert pipeline.failures() == {}
    assert sum("1 passed" in job.log for job in pipeline.named("build")) == 1
    assert len({job.cache_keys[-1] for job in pipeline.named("compile")}) == 2

    project.kbuild("build")
    assert variants_of(hub.files("v1")) == as_published(project)
    assert hub.files("main")["README.md"] == b"# org/demo\n"
    package = pipeline.package / "demo/v1"
    assert (package / "build/torch-cpu/run.py").stat().st_mode & 0o100
    assert (package / "wheels/demo-1.2.0+torch.cuda-py3-none-any.whl").exists()
    assert (package / "index/index.html").exists()


@each_provider
def test_only_accepted_code_writes_to_the_remote_cache(
    provider, project, tarball, nginx, pipeline_for
):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)})
    project.edit("build.toml", ', "cuda", "rocm"', "")
    cache = f"--remote-cache={nginx.url}/token"
    pipeline = pipeline_for(provider, project, project, tarball, cache)
    pipeline.secrets = {"KBUILD_REMOTE_CACHE_TOKEN": "secret"}

    def accepted_methods():
        return {line.split('"')[1].split()[0] for line in nginx.requests() if '" 20' in line}

    pipeline.pull_request(project.commit())
    assert (pipeline.failures(), accepted_methods(), bool(nginx.requests())) == ({}, set(), True)
    pipeline.push()
    assert (pipeline.failures(), accepted_methods()) == ({}, {"PUT"})


def test_a_bucket_is_used_only_with_keys(project, tarball, server, pipeline_for):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)})
    project.edit("build.toml", ', "cuda", "rocm"', "")
    pipeline = pipeline_for("gitlab", project, project, tarball, "--remote-cache=s3://bucket/a'b")
    pipeline.env |= {"AWS_ENDPOINT_URL_S3": server.url, "AWS_ACCESS_KEY_ID": None}
    pipeline.secrets = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}
    pipeline.pull_request(project.commit(), fork=True)
    assert (pipeline.failures(), server.requests) == ({}, [])
    project.write({"k.cpp": returning(2)})
    pipeline.pull_request(project.commit())
    assert pipeline.failures() == {}
    assert server.requests[0].startswith("/bucket/a%27b/")


@pytest.mark.parametrize(
    ("settings", "options"), [('platforms = ["aarch64"]', []), ("", ["--platform=aarch64"])]
)
def test_an_aarch64_project_tests_x86_64_on_the_gpu(project, tmp_path, settings, options):
    tables = kernel("k", "cpu", ["k.cpp"]) + kernel("g", "cuda", ["k.cu"])
    project.torch(tables, {"k.cpp": "", "k.cu": "", "tests/test_it.py": ""})
    project.edit("build.toml", ', "rocm"', "")
    project.write({"kbuild.toml": f"[variants]\n{settings}\n"})
    project.kbuild("ci", "--gpu-runner=gpu", *options)
    # With an empty store and no downloads, each step stops once it has chosen its variant.
    (tmp_path / "kbuild").mkdir()
    write_program(
        tmp_path / "kbuild/bin/kbuild",
        f'case $1 in test*) c=$1; shift; set -- "$c" --offline "$@";; esac; exec {KBUILD} "$@"',
    )
    env = {"RUNNER_TEMP": tmp_path, "KBUILD_CI_SET": "quick", "KBUILD_HOME": tmp_path / "empty"}
    steps = ("bash", ".github/actions/kbuild-demo/steps.sh")
    planned = run(*steps, "plan", env=env, cwd=project.path).stdout
    assert (planned.count("-aarch64-linux"), "x86_64" in planned) == (2, False)
    said = run(*steps, "gpu-test", env=env, cwd=project.path, status=1).stderr
    assert ("the store lacks" in said, "cuda" in said, "aarch64" in said) == (True, True, False)


def test_a_runner_without_namespaces_makes_a_sandboxed_release(
    project, tarball, tmp_path, pipeline_for
):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)})
    project.edit("build.toml", ', "cuda", "rocm"', "")
    project.kbuild("lock")
    pipeline = pipeline_for("gitlab", project, project, tarball, "--no-pages")
    for program in ("bwrap", "podman", "docker"):
        write_program(tmp_path / "bin" / program, "exit 1")
    pipeline.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"

    pipeline.pull_request(project.commit())
    assert pipeline.failures() == {}
    assert "sandbox: seccomp" in pipeline.jobs[0].log
    assert "No tests to run" in pipeline.jobs[0].log
    pipeline.tag("v1.0")
    assert pipeline.failures() == {}
    (released,) = pipeline.package.rglob(f"{PLAIN}/*.so")
    project.build(PLAIN)
    assert released.read_bytes() == project.shared_object(PLAIN).read_bytes()
    assert '"runner"' not in released.with_name("provenance.intoto.json").read_text()


def test_where_a_fork_s_request_gets_kbuild(python_kernel, tarball, pipeline_for):
    python_kernel.edit("build.toml", ', "cuda", "rocm"', "")
    pipeline = pipeline_for("github", python_kernel, python_kernel, None)
    base = python_kernel.commit()
    pipeline.pull_request(base, fork=True)
    assert "kbuild ci --kbuild-url" in pipeline.failures()["plan"]
    variables = {"KBUILD_URL": tarball.as_uri(), "KBUILD_PIN": "0" * 64}
    pipeline.pull_request(base, variables=variables)
    assert "did NOT match" in pipeline.failures()["plan"]
    pipeline.pull_request(base, variables={**variables, "KBUILD_PIN": pin_of(tarball)})
    pipeline.pull_request(base, fork=True)
    assert (pipeline.failures(), len(pipeline.jobs)) == ({}, 3)


def test_kbuild_s_own_release(tarball, python_kernel, tmp_path):
    tag = "v" + run(KBUILD, "--version").stdout.split()[-1]
    assert f"makes this {tag}\n" in run(ROOT / "ci/dist", "--tag", tag + ".1", status=1).stderr

    workflow = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())
    download, notes, _ = workflow["jobs"]["publish"]["steps"]
    runner = GitHub(ROOT, tmp_path, python_kernel.env)
    runner.jobs, runner.artifacts = [Job("publish")], {"release": tarball.parent}
    env = {"SERVER_URL": "https://example.org", "REPOSITORY": "org/kbuild", "REF_NAME": tag}
    runner.run_job([download, notes], {}, {f"GITHUB_{key}": value for key, value in env.items()})
    runner.close()
    assert runner.failures() == {}
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=runner.workspace).stdout.count("OK") == 2
    command = (runner.workspace / "notes.md").read_text().splitlines()[-1].split()
    url = f"https://example.org/org/kbuild/releases/download/{tag}/{tarball.name}"
    assert (command[3], command[5]) == (url, pin_of(tarball))
    python_kernel.kbuild(*command[1:])
