"""Which runs of the workflows build and publish, and whether what they publish installs."""

import html
import http.server
import os
import re
import shlex
import sys
import zipfile
from pathlib import Path

import pytest
from extensions import answering, write_extension
from harness import GENERAL, KBUILD, Project, run, write_program
from hub import READ_TOKEN
from pipelines import each_provider, pin_of

PIP = [Path(sys.base_prefix) / "bin/python", "-m", "pip", "--isolated"]
STEPS = {"github": ".github/actions/kbuild-demo/steps.sh", "gitlab": ".gitlab/kbuild-demo/steps.sh"}


def write_kernel(repository, name, folder=None):
    """A Python-only kernel with one variant."""
    spec = GENERAL.replace('"demo"', f'"{name}"').replace(', "cuda", "rocm"', "")
    spec += f'[general.hub]\nrepo-id = "org/{name}"\n[torch-noarch]\n'
    files = {"build.toml": spec, f"torch-ext/{name.replace('-', '_')}/__init__.py": "VALUE = 1\n"}
    return Project(repository.path / (folder or name), repository.env).write(files)


@pytest.fixture
def repository(project, hub):
    project.env |= hub.env
    project.commit()
    return project


@pytest.fixture
def two_kernels(provider, repository, tarball, pipeline_for):
    """The pipelines of demo, and of a kernel whose name and folder start alike."""
    source = ("--kbuild-url", tarball.as_uri(), "--kbuild-pin", pin_of(tarball))
    kernels = [write_kernel(repository, name) for name in ("demo", "demo-2")]
    repository.write({"common/data": "", "common/more": "", "inner/x": "", "README.md": ""})
    (repository.path / "demo/fixtures").symlink_to("../common/")
    (repository.path / "common/deeper").symlink_to("../inner/x")
    for kernel in kernels:
        kernel.kbuild("lock")
    kernels[1].kbuild("ci", "--provider", provider, *source)
    return pipeline_for(provider, repository, kernels[0], tarball, "--pypi")


def install(installer, folder, server, *arguments):
    """Gives the names of the wheels that came. The server's empty folder stands for PyPI."""
    quiet = {name: None for name in os.environ if name.startswith(("PIP_", "UV_"))}
    quiet |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "UV_NO_CACHE": "1"}
    run("uv", "venv", "--clear", "--python", sys.executable, folder, env=quiet)
    site = Project(folder / "lib/python3.12/site-packages", {})
    metadata = "Metadata-Version: 2.1\nName: torch\nVersion: 2.13.0\n"
    site.write({"torch-2.13.0.dist-info/METADATA": metadata})
    python = ["--python", folder / "bin/python"]
    start = [*PIP, *python, "install"] if installer == "pip" else ["uv", "pip", "install", *python]
    run(*start, *arguments, "--index-url", f"{server.url}/pypi/", env=quiet)
    return [path.stem for path in site.path.glob("demo*.dist-info")]


def command_on(page):
    commands = re.findall("<code>pip install (.*?)</code>", html.unescape(page))
    return next(shlex.split(command) for command in commands if "torch2.13-cpu" in command)


@each_provider
def test_a_request_builds_only_the_kernels_that_it_touches(provider, repository, two_kernels):
    def builds(*files):
        base = repository.commit()
        for file in files:
            with (repository.path / file).open("a") as stream:
                stream.write("\n")
        repository.commit()
        two_kernels.pull_request(base)
        assert two_kernels.failures() == {}
        # A check that the merge requires must still report.
        assert two_kernels.named("result" if provider == "github" else "changes")
        return any("torch-cpu" in job.log for job in two_kernels.jobs)

    others = ("README.md", "demo-2/build.toml", STEPS[provider].replace("demo", "demo-2"))
    assert not builds(*others)
    for file in ("demo/build.toml", "common/data", "inner/x", "conftest.py", STEPS[provider]):
        assert builds(file), file

    (repository.path / "demo/notes").symlink_to("../README.md")
    base = repository.commit()
    repository.write({"README.md": "changed"}).commit()
    two_kernels.pull_request(base)
    assert "kbuild ci --overwrite" in two_kernels.jobs[0].log
    assert two_kernels.named("build") if provider == "github" else two_kernels.failures()


@each_provider
def test_only_a_final_tag_of_the_kernel_publishes(provider, repository, two_kernels, hub):
    pipeline, forge = two_kernels, two_kernels.forge
    hub.publish("v1", {"notes": b"earlier"})

    def outcome():
        assert pipeline.failures() == {}
        assert (hub.files("v1")["notes"], forge.packages, forge.site) == (b"earlier", {}, {})
        assert not [x for x in hub.requests if "/commit/" in x[1]] + pipeline.pypi.requests
        if any("would write v1:build/torch-cpu" in job.log for job in pipeline.jobs):
            return "dry run"
        return "nothing" if len(pipeline.jobs) <= 1 else "waits"

    for tag, expected in [
        ("demo-2-v1.0.0", "nothing"),
        ("before-refactor", "nothing"),
        ("demo-v2.0.0", "dry run"),
        ("demo-v1.2.0-rc1", "dry run"),
    ]:
        pipeline.tag(tag)
        assert outcome() == expected, tag
    assert list(pipeline.package.glob("demo/v1/wheels/demo-1.2.0rc1+*"))

    pipeline.approved = False
    if provider == "github":
        pipeline.tag("demo-v1.2.0", prerelease=True)
        assert (outcome(), pipeline.waiting) == ("dry run", [])
        pipeline.by_hand("branch", "demo-v1.2.0")
        assert (outcome(), pipeline.waiting) == ("dry run", [])
    pipeline.tag("demo-v1.2.0")
    assert (outcome(), len(pipeline.waiting)) == ("waits", 1)


def upload_mode(repository, provider, tag, tmp_path, **more):
    """The step's first option for `kbuild upload`, when no condition of a job holds it back."""
    body = f'case $1 in upload) echo "$@";; *) exec {KBUILD} "$@";; esac'
    write_program(tmp_path / "bin/kbuild", body)
    env = {"KBUILD_CI_SET": "release", "KBUILD_CI_TAG": tag, "KBUILD_CI_RELEASED": "true"}
    env |= {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "RUNNER_TEMP": tmp_path, **more}
    return run("bash", STEPS[provider], "upload", env=env, cwd=repository.path).stdout.split()[1]


@each_provider
def test_the_steps_judge_each_tag_themselves(provider, repository, tmp_path):
    demo = write_kernel(repository, "demo")
    demo.kbuild("ci", "--provider", provider)
    write_kernel(repository, "example", "demo/examples/one")
    repository.write({"ci/build.yml": "jobs: {}\n"})
    repository.commit()

    def publishing(*tags, **more):
        lines = {tag: upload_mode(repository, provider, tag, tmp_path, **more) for tag in tags}
        assert set(lines.values()) <= {"--release", "--dry-run"}
        return [tag for tag in tags if lines[tag] == "--release"]

    final = ["v1.2.0", "1.2", "demo-v1.0.0", "demo/1.10.0.post1"]
    other = ["", "v1", "demo-v1", "v10.0", "v0.1.0", "v1.02", "v1.2.0rc1", "demo-v1.2.0-dev"]
    other += ["demo-2-v1.2.0", "demo-2-1.0", "my-demo-v1.2.0", "old/demo-v1.2.0", "v1.2.0+x"]
    assert publishing(*final, *other) == final
    if provider == "github":
        assert publishing("v1.2.0", KBUILD_CI_RELEASED="false") == []

    # Neither a new version nor a second kernel has the first one's files written again.
    demo.edit("build.toml", "version = 1", "version = 2")
    assert publishing("v1.2.0", "v2.0.0") == ["v2.0.0"]
    spec = write_kernel(repository, "second").path / "build.toml"
    spec.write_text(spec.read_text().lstrip(), "utf-8-sig")
    repository.commit()
    assert publishing("v2.0.0", "demo-v2.0.0") == ["demo-v2.0.0"]


def test_a_kernel_at_the_top_yields_bare_tags_to_one_below_it(repository, tmp_path):
    write_kernel(repository, "demo", ".").kbuild("ci")
    below = write_kernel(repository, "below")
    repository.commit()
    assert upload_mode(repository, "github", "v1.0", tmp_path) == "--release"
    below.kbuild("ci")
    assert upload_mode(repository, "github", "v1.0", tmp_path) == "--dry-run"


def test_an_extension_s_tag_has_its_whole_version(project, tmp_path):
    tables = '[torch-extension.project]\nversion = "3.1.0"\n' + answering("demo._C", "cpu", 1)
    write_extension(project, tables).kbuild("ci")
    project.commit()

    def verdict(tag):
        env = {"KBUILD_CI_SET": "release", "KBUILD_CI_TAG": tag, "KBUILD_CI_RELEASED": "true"}
        env |= {"PATH": f"{KBUILD.parent}:{os.environ['PATH']}", "RUNNER_TEMP": tmp_path}
        Project(tmp_path / "kbuild/bin", {}).write({"kbuild": ""})
        plan = run("bash", STEPS["github"], "plan", env=project.env | env, cwd=project.path)
        return plan.stdout.split("verdict=")[1].strip()

    assert [verdict(x) for x in ("v3.1.0", "v3.2.0", "v1.0.0")] == ["publish", "dry-run", "dry-run"]


@each_provider
def test_every_release_of_every_kernel_installs(
    provider, repository, two_kernels, hub, server, tmp_path
):
    pipeline, forge = two_kernels, two_kernels.forge
    if provider == "github":
        docs = Project(tmp_path / "docs", {}).write({"index.html": "The manual"})
        docs.commit()
        docs.git("push", "--quiet", repository.path, "HEAD:refs/heads/gh-pages")
        # The first push loses, as to another kernel's release.
        write_program(repository.path / ".git/hooks/pre-receive", f"! mkdir {tmp_path}/pushed")

    forge.broken = "kbuild-index.json"
    pipeline.tag("demo-v1.9.0")
    (log,) = pipeline.failures().values()
    assert "502" in log

    def release(name, tag):
        pipeline.kernel = name
        pipeline.tag(tag)
        assert pipeline.failures() == {}

    repository.edit("demo/torch-ext/demo/__init__.py", "1", "2")
    repository.commit()
    pipeline.variables = {"KBUILD_CI_REPLACE_PAGES": "true"}
    release("demo", "demo/v1.10.0")
    # From now on the site shows whose it is.
    pipeline.variables = {}
    repository.git("checkout", "--quiet", "HEAD^")
    release("demo-2", "demo-2-1.0")
    release("demo", "demo-v1.9.0")
    assert hub.files("v1")["build/torch-cpu/__init__.py"] == b"VALUE = 2\n"
    wheel = "demo-1.9.0+torch.cpu-py3-none-any.whl"
    assert list(forge.releases["demo-v1.9.0"]) == [wheel, "kbuild-index.json"]
    assert sorted(pipeline.pypi.files) == [
        f"demo-{x}-py3-none-any.whl" for x in ("1.10.0", "1.9.0")
    ]
    (sent,) = pipeline.package.glob("demo/v1/pypi/*")
    assert (pipeline.pypi.files[sent.name], zipfile.is_zipfile(sent)) == (sent.read_bytes(), True)
    assert (forge.site["index.html"] == b"The manual") == (provider == "github")

    def command_for(name):
        assert f'"{name}/v1/index/index.html"' in forge.site["wheels/index.html"].decode()
        page = forge.site[f"wheels/{name}/v1/index/index.html"].decode()
        # The page's script does this in a browser.
        return command_on(page.replace("URL/", f"{forge.url}/site/wheels/{name}/v1/"))

    index = f"--extra-index-url={forge.url}/site/wheels/demo/v1/index/torch2.13-cpu/"
    for installer, arguments, expected in [
        ("pip", command_for("demo"), "demo-1.10.0"),
        ("uv", command_for("demo-2"), "demo_2-1.0"),
        ("uv", ["demo==1.9.0", index], "demo-1.9.0"),
    ]:
        found = install(installer, tmp_path / "venv", server, *arguments)
        assert found == [expected + "+torch.cpu"]


@each_provider
def test_a_release_replaces_no_wheel_and_no_site(provider, repository, hub, tarball, pipeline_for):
    demo = write_kernel(repository, "demo", ".")
    demo.kbuild("lock")
    pipeline = pipeline_for(provider, repository, demo, tarball)
    pipeline.tag("v1.0.0-rc1")
    assert (pipeline.failures(), "needs HF_READ_TOKEN" in pipeline.jobs[-1].log) == ({}, True)

    def keeps(site, private=False):
        pipeline.forge.site, pipeline.forge.is_site_private = site, private
        pipeline.tag("v1.0.0")
        (log,) = pipeline.failures().values()
        return "--no-pages" in log and pipeline.forge.site == site

    if provider == "gitlab":
        assert keeps({"index.html": b"The manual"}, private=True)
        assert keeps({"latest/index.html": b"The manual"})
        pipeline.variables = {"KBUILD_CI_REPLACE_PAGES": "true"}
    else:
        own = Project(repository.path.parent / "own", {}).write({"wheels/index.html": "Ours"})
        own.commit()
        own.git("push", "--quiet", repository.path, "HEAD:refs/heads/gh-pages")
        assert keeps({"wheels/index.html": b"Ours"})
        repository.git("branch", "--quiet", "-D", "gh-pages")
        pipeline.forge.pages = None
    assert keeps({"index.html": b"The manual"})

    # The team's own job can put the indexes into its site.
    env = {"GITHUB_API_URL": pipeline.forge.url, "GITHUB_REPOSITORY": "org/demo", "GH_TOKEN": "x"}
    env |= {"CI_API_V4_URL": f"{pipeline.forge.url}/api/v4", "CI_PROJECT_ID": 1, "CI_JOB_TOKEN": 1}
    env |= {"RUNNER_TEMP": repository.path.parent}
    run("bash", STEPS[provider], "write-indexes", "../public", env=env, cwd=repository.path)
    page = repository.path / "../public/wheels/demo/v1/index/torch2.13-cpu/demo/index.html"
    assert "demo-1.0.0+torch.cpu" in page.read_text()

    attached = dict(pipeline.forge.packages)
    demo.edit("torch-ext/demo/__init__.py", "1", "2")
    repository.commit()
    # Otherwise the upload stops the release first.
    hub.repositories.clear()
    pipeline.tag("v1.0.0")
    (log,) = pipeline.failures().values()
    assert ("other wheels already" in log, pipeline.forge.packages) == (True, attached)


@each_provider
def test_variants_that_a_release_no_longer_builds(provider, repository, hub, tarball, pipeline_for):
    demo = write_kernel(repository, "demo", ".")
    demo.kbuild("lock")
    pipeline = pipeline_for(provider, repository, demo, tarball, "--no-pages")
    hub.publish("v1", {"build/torch-xpu/__init__.py": b"VALUE = 0\n"})
    hub.repositories["kernel", "org/demo"].private = True
    pipeline.secrets = {"HF_READ_TOKEN": READ_TOKEN}

    def variants_after(tag, choice):
        pipeline.variables = {"KBUILD_CI_OTHER_VARIANTS": choice}
        pipeline.tag(tag)
        return sorted({path.split("/")[1] for path in hub.files("v1") if "/" in path})

    assert variants_after("v1.0-rc1", "") == ["torch-xpu"]
    (log,) = pipeline.failures().values()
    assert "would keep variants of different sources" in log
    assert (variants_after("v1.0", "keep"), pipeline.failures()) == (["torch-cpu", "torch-xpu"], {})
    assert (variants_after("v1.1", "delete"), pipeline.failures()) == (["torch-cpu"], {})


def test_a_branch_never_goes_back_to_an_earlier_release(repository, hub):
    demo = write_kernel(repository, "demo", ".")

    def served_after(value, *options, branch="v1", status=0):
        demo.write({"torch-ext/demo/__init__.py": f"VALUE = {value}"})
        demo.commit()
        demo.kbuild("build-and-upload", "--branch", branch, *options, status=status)
        return int(hub.files(branch)["build/torch-cpu/__init__.py"].split()[-1])

    # The other branch starts with main's record.
    assert served_after(0, "--release=7.0", branch="main") == 0
    assert served_after(1, "--release=1.9") == 1
    assert served_after(2, "--release=1.10.post2") == 2
    assert demo.json("upload", "--release=1.10.post2")["status"] == "no_changes"
    assert served_after(3, "--release=1.10", "--delete-others") == 2
    assert served_after(4, "--release=1.10.0.post2", status=1) == 2
    assert served_after(5, "--release=1.10.1") == 5
    assert served_after(6) == 6
    assert served_after(7, "--release=1.9") == 6
    # The first format, as a branch may hold it for good.
    hub.publish("v1", {"kbuild-release.json": b'{"format": 1, "branch": "v1", "release": "1.20"}'})
    assert served_after(8, "--release=1.19") == 6
    assert "not a final version" in demo.fail("upload", "--release=1.11rc1", status=2)


def test_the_page_s_command_installs_from_a_bucket(repository, server, tmp_path, monkeypatch):
    """A bucket answers 403 for a missing key, and knows no folders."""
    handler = http.server.SimpleHTTPRequestHandler
    send_file = handler.send_head

    def send_head(request):
        is_key = Path(request.translate_path(request.path)).is_file()
        if is_key or request.path.startswith("/pypi/"):
            return send_file(request)
        return request.send_error(403)

    monkeypatch.setattr(handler, "send_head", send_head)
    demo = write_kernel(repository, "demo", ".")
    repository.commit()
    demo.kbuild("build")
    demo.kbuild("package", "--out", server.folder, "--base-url", server.url)
    command = command_on((server.folder / "demo/v1/index/index.html").read_text())
    for installer in ("pip", "uv"):
        assert install(installer, tmp_path / "venv", server, *command) == ["demo-1+torch.cpu"]
