"""What the PEP 517 back end owes to installers: metadata, sdists and editable installs."""

import json
import os
import sys
import sysconfig
import tarfile
import zipfile

import pytest
from extensions import answering, write_extension
from harness import (
    GENERAL,
    ROOT,
    WITH_PACKAGE,
    Project,
    gpu_source,
    kernel,
    run,
    run_python,
    snapshot,
    write_program,
)
from packaging.metadata import Metadata, parse_email
from packaging.version import Version

SYSTEM = '[build-system]\nrequires = ["kbuild"]\nbuild-backend = "kbuild.backend"\n'
TABLE = '[project]\nname = "demo"\nversion = "1.2"\n'
NEEDING_EINOPS = GENERAL + 'python-depends = ["einops"]\n[torch-noarch]\npyext = ["py", "sh"]\n'
EVERY_KEY = """
[project]
name = "My.Demo"
version = "2.1"
description = "A demo"
readme = "docs/about.rst"
requires-python = ">=3.11"
license = "MIT OR Apache-2.0"
license-files = ["terms/*.txt", "local.txt"]
authors = [{name = "A"}, {name = "Doe, J.", email = "j@example.org"}, {email = "k@example.org"}]
maintainers = [{name = "M", email = "m@example.org"}]
keywords = ["gpu", "fast kernel"]
classifiers = ["Typing :: Typed"]
urls.Home = "https://me:hunter-one@example.org/demo?tab=1"
dependencies = ['Einops @ https://me:hunter-two@example.org/e.whl','b @ git+ssh://git@host/b@v1']
optional-dependencies.Very_Fast = ["c @ git+ssh://git:hunter-three@host/c"]
scripts.say = "demo:say"
entry-points.plugins.one = "demo:one"
"""


@pytest.fixture(scope="module")
def torch_facts():
    return json.loads(run(sys.executable, ROOT / "python/kbuild/_torch_facts.py").stdout)


@pytest.fixture
def hook(torch_facts, tmp_path):
    def call(project, name, status=0, gpus=(), env=None):
        """Gives the file that the hook made, or its error. Torch is slow, so it was asked once."""
        facts = json.dumps(torch_facts | {"gpus": gpus, "has_gpu": bool(gpus)})
        write_program(tmp_path / "bin/python", f"echo '{facts}'")
        arguments = (str(tmp_path), {"python": str(tmp_path / "bin/python")})
        code = f"import kbuild.backend as hooks; print(hooks.build_{name}(*{arguments!r}))"
        env = project.env | WITH_PACKAGE | (env or {})
        result = run(sys.executable, "-c", code, cwd=project.path, env=env, status=status)
        return result.stderr if status else tmp_path / result.stdout.strip()

    return call


@pytest.fixture
def demo(project):
    files = {"build.toml": NEEDING_EINOPS, "torch-ext/demo/__init__.py": "", "LICENSE": "Terms"}
    return project.write(files | {"pyproject.toml": SYSTEM})


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def info_of(wheel):
    """Its .dist-info folder."""
    parts = {name.partition(".dist-info/")[2]: data for name, data in members(wheel).items()}
    return {name: data for name, data in parts.items() if name}


def unpacked(sdist, project, folder):
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    return Project(folder / sdist.name.removesuffix(".tar.gz"), project.env)


def assert_keeps_promise(source, wheel):
    """As PEP 643 has it, a wheel differs from its sdist only in the fields that are dynamic."""
    text = (source.path / "PKG-INFO").read_bytes()
    dynamic = Metadata.from_email(text).dynamic or []
    promised, built = (parse_email(text)[0] for text in (text, info_of(wheel)["METADATA"]))
    differing = {key for key in {*promised, *built} if promised.get(key) != built.get(key)}
    names = {key.replace("_", "-").removesuffix("s") for key in differing} - {"dynamic"}
    assert names <= {name.removesuffix("s") for name in dynamic}
    return dynamic


def test_every_static_key_reaches_the_wheel_and_the_sdist_but_no_password(demo, hook, tmp_path):
    files = {"docs/about.rst": "About\n", "terms/a.txt": "A", "torch-ext/demo/run.sh": ""}
    demo.write(files | {"pyproject.toml": SYSTEM + EVERY_KEY, ".gitignore": "ignored*\nlocal*"})
    (demo.path / "torch-ext/demo/run.sh").chmod(0o755)
    demo.commit()
    demo.write({"terms/ignored.txt": "", "terms/untracked.txt": "", "local.txt": "L"})
    wheel = hook(demo, "wheel")
    info = info_of(wheel)
    assert Metadata.from_email(info["METADATA"]).version.base_version == "2.1"
    assert parse_email(info["METADATA"])[0] == {
        "metadata_version": "2.4",
        "name": "my-demo",
        "version": "2.1",
        "summary": "A demo",
        "description": "About\n",
        "description_content_type": "text/x-rst",
        "requires_python": ">=3.11",
        "license_expression": "MIT OR Apache-2.0",
        "license_files": ["local.txt", "terms/a.txt"],
        "author": "A",
        "author_email": '"Doe, J." <j@example.org>, k@example.org',
        "maintainer_email": "M <m@example.org>",
        "keywords": ["gpu", "fast kernel"],
        "classifiers": ["Typing :: Typed"],
        "project_urls": {"Home": "https://example.org/demo?tab=1"},
        "requires_dist": [
            "Einops @ https://example.org/e.whl",
            "b @ git+ssh://git@host/b@v1",
            'c @ git+ssh://git@host/c ; extra == "very-fast"',
        ],
        "provides_extra": ["very-fast"],
    }
    licenses = {name: data for name, data in info.items() if name.startswith("licenses/")}
    assert licenses == {"licenses/local.txt": b"L", "licenses/terms/a.txt": b"A"}
    points = b"[console_scripts]\nsay = demo:say\n[plugins]\none = demo:one\n"
    assert info["entry_points.txt"] == points

    built = members(wheel)
    source = unpacked(hook(demo, "sdist"), demo, tmp_path / "unpacked")
    shipped = snapshot(source.path)
    named = {"PKG-INFO", "pyproject.toml", "build.toml", "LICENSE", "local.txt"}
    assert set(shipped) == {*files, *named, "torch-ext/demo/__init__.py"}
    assert not any(b"hunter" in data for data in (*shipped.values(), *built.values()))
    assert os.access(source.path / "torch-ext/demo/run.sh", os.X_OK)
    again = hook(source, "wheel")
    assert assert_keeps_promise(source, again) == []
    # Only these record the commit.
    differing = {name for name, _ in members(again).items() ^ built.items()}
    assert differing <= {"demo/metadata.json", "my_demo-2.1.dist-info/RECORD"}


@pytest.mark.parametrize(
    ("table", "version", "summary"),
    [
        ("", "1", "The kernel demo"),
        (TABLE + 'dynamic = ["dependencies"]', "1.2", None),
        ('[project]\nname = "demo"\ndynamic = ["version", "dependencies"]', "1", None),
        (TABLE + 'dependencies = ["einops"]\ndynamic = ["description"]', "1.2", "The kernel demo"),
    ],
)
def test_the_spec_fills_in_only_what_is_dynamic(demo, hook, tmp_path, table, version, summary):
    source = unpacked(hook(demo.write({"pyproject.toml": SYSTEM + table}), "sdist"), demo, tmp_path)
    wheel = hook(source, "wheel")
    metadata = Metadata.from_email(info_of(wheel)["METADATA"])
    assert (str(metadata.version), metadata.summary) == (version, summary)
    assert [str(one) for one in metadata.requires_dist] == ["einops"]
    assert (metadata.license, metadata.license_files) == (None if table else "MIT", ["LICENSE"])
    assert ("requires-dist" in assert_keeps_promise(source, wheel)) == ("einops" not in table)


@pytest.mark.parametrize(
    ("table", "error"),
    [
        (TABLE, "lacks: einops in 'dependencies'"),
        (TABLE + 'optional-dependencies.all = ["einops"]', "lacks: einops in 'dependencies'"),
        (TABLE + 'dynamic = ["version"]', "gives 'version', and also calls it dynamic"),
        (TABLE + 'dynamic = ["name"]', "'name'"),
        (TABLE + "dependences = []", "dependences"),
        (TABLE + 'entry-points.console_scripts.a = "b"', "[project.scripts]"),
        (TABLE + 'readme = "../outside.md"', "leaves the project"),
        (TABLE + 'readme = {text = "", file = "LICENSE", content-type = "text/plain"}', "either"),
        (TABLE + 'license-files = ["COPYING*"]', "matches no file"),
        ('[project]\nname = "demo"', "has no version"),
    ],
)
def test_a_table_that_cannot_be_followed_is_refused(demo, hook, table, error):
    text = hook(demo.write({"pyproject.toml": SYSTEM + table}), "wheel", status=1)
    assert error in text and "pyproject.toml:" in text


def test_an_extension_s_scripts_and_extras_are_not_dropped(project, hook, tmp_path):
    described = """[torch-extension.project]
optional-dependencies.fast = ["ninja"]
entry-points.console_scripts.demo = "demo:main"
"""
    write_extension(project, answering("demo._C", "cpu", 1) + described)
    error = hook(project.write({"pyproject.toml": SYSTEM + TABLE}), "sdist", status=1)
    assert "fast in 'optional-dependencies'; demo in 'scripts'" in error
    keys = 'dependencies = ["numpy"]\ndynamic = ["scripts", "optional-dependencies"]'
    sdist = hook(project.write({"pyproject.toml": SYSTEM + TABLE + keys}), "sdist")
    source = unpacked(sdist, project, tmp_path)
    wheel = hook(source, "wheel")
    assert_keeps_promise(source, wheel)
    info = info_of(wheel)
    assert parse_email(info["METADATA"])[0]["requires_dist"] == ["numpy", 'ninja ; extra == "fast"']
    assert b"demo = demo:main" in info["entry_points.txt"]


def test_a_pattern_sweeps_no_stray_source_into_an_sdist(project, hook, tmp_path):
    files = {"k/a.cpp": "", "pyproject.toml": SYSTEM, ".gitignore": "ignored*"}
    project.torch(kernel("k", "cpu", ["k/*", "k/named.h"]), files).commit()
    project.write({"k/ignored.h": "", "k/named.h": "", "k/untracked.h": ""})
    assert "sdist: k/ignored.h, k/untracked.h\n" in hook(project, "sdist", status=1)
    for name in ("ignored.h", "untracked.h"):
        (project.path / "k" / name).unlink()
    source = unpacked(hook(project, "sdist"), project, project.path / "ignored")
    assert set(snapshot(source.path / "k")) == {"a.cpp", "named.h"}
    first = (tmp_path / "demo-1.tar.gz").read_bytes()
    assert hook(source, "sdist").read_bytes() == first


def test_an_sdist_has_the_lock_and_the_settings_only_from_git(demo, hook):
    def has_lock():
        with tarfile.open(hook(demo, "sdist")) as archive:
            return "demo-1/kbuild.lock" in archive.getnames()

    demo.write({".gitignore": "*.lock\n"}).commit()
    demo.kbuild("lock")
    assert not has_lock()
    demo.write({".gitignore": ""}).commit()
    assert has_lock()
    assert "kbuild.toml, which git lacks" in hook(
        demo.write({"kbuild.toml": ""}), "sdist", status=1
    )


@pytest.mark.parametrize(
    "version", ["v1.0", "2024.01.0-RC.1", "0.1-dev", "1.0-2", "1alpha.rev03_dev4+Cu-12", "1pre"]
)
def test_a_version_may_be_written_in_any_way_that_pep_440_allows(demo, hook, version):
    table = f'[project]\nname = "demo"\nversion = "{version}"'
    sdist = hook(demo.write({"pyproject.toml": SYSTEM + table}), "sdist")
    assert sdist.name == f"demo-{Version(version)}.tar.gz"


def test_metadata_comes_before_the_build_only_if_it_is_the_wheel_s(demo, hook, tmp_path):
    def prepared(keys):
        demo.write({"pyproject.toml": SYSTEM + '[project]\nname = "demo"\n' + keys})
        code = (
            "import kbuild.backend as hooks\n"
            "if prepare := getattr(hooks, 'prepare_metadata_for_build_wheel', None):\n"
            f"    print(prepare({str(tmp_path)!r}))"
        )
        return run(sys.executable, "-c", code, cwd=demo.path, env=demo.env | WITH_PACKAGE).stdout

    assert prepared('dynamic = ["version", "dependencies"]') == ""
    folder = prepared('dynamic = ["version"]\ndependencies = ["einops"]\nscripts.a = "demo:a"')
    built = info_of(hook(demo, "wheel"))
    early = {name: built[name] for name in ("METADATA", "entry_points.txt")}
    assert snapshot(tmp_path / folder.strip()) == early


def test_no_sdist_is_made_where_git_cannot_tell_the_strays(project, hook):
    project.write({"pyproject.toml": SYSTEM, "torch-ext/demo/__init__.py": ""}).commit()
    project.write({"build.toml": NEEDING_EINOPS, "torch-ext/demo/local.py": ""})
    assert "not track: torch-ext/demo/local.py\n" in hook(project, "sdist", status=1)
    (project.path / ".git").rename(project.path / "moved")
    project.write({".git": "gitdir: gone"})
    assert "cannot tell which files" in hook(project, "sdist", status=1)


def test_torch_s_list_comes_before_the_visible_gpu(project, hook):
    table = kernel("g", "cuda", ["k.cu"], cuda_capabilities=["8.0", "9.0a"])
    project.torch(table, {"k.cu": gpu_source(), "pyproject.toml": SYSTEM})
    for listed, gpu, wanted in [
        ("9.0", "8.6", ["9.0a"]),
        ("", "8.6", ["8.0"]),
        ("5.2 7.0;7.5", "8.6", ["8.0"]),
        ("7.5", "7.5", ["8.0", "9.0a"]),
        ("Turing 9.0", "8.6", ["8.0", "9.0a"]),
        ("Ampere", "9.0", ["8.0+PTX"]),
    ]:
        wheel = hook(project, "wheel", gpus=[gpu], env={"TORCH_CUDA_ARCH_LIST": listed})
        archs = json.loads(members(wheel)["demo/metadata.json"])["backend"]["archs"]
        assert archs == wanted, listed
    assert "LIST: 'All'" in hook(project, "wheel", status=1, env={"TORCH_CUDA_ARCH_LIST": "All"})


def test_no_list_of_gpus_fails_a_project_without_gpu_code(demo, hook):
    assert hook(demo, "wheel", env={"TORCH_CUDA_ARCH_LIST": "All"}).exists()


def test_the_generated_back_end_reads_torch_s_list(project, torch_facts, tmp_path):
    tables = kernel("g", "cuda", ["k.cu"], cuda_capabilities=["8.0", "9.0a"])
    project.torch(tables + kernel("c", "cpu", ["k.cpp"]), {"k.cu": gpu_source(), "k.cpp": ""})
    project.kbuild("create-pyproject")
    facts = json.dumps(torch_facts | {"gpus": [], "has_gpu": False})
    write_program(tmp_path / "bin/python", f"echo '{facts}'")
    arguments = (str(tmp_path), {"python": str(tmp_path / "bin/python")})
    code = f"import kbuild_backend as hooks; print(hooks.build_wheel(*{arguments!r}))"
    env = project.env | {"TORCH_CUDA_ARCH_LIST": "7.5;8.6"}
    name = run(sys.executable, "-B", "-c", code, cwd=project.path / ".kbuild", env=env).stdout
    metadata = json.loads(members(tmp_path / name.strip())["demo/metadata.json"])
    assert metadata["backend"] == {"type": "cuda", "archs": ["8.0"]}


def test_an_editable_install_imports_anywhere_and_loses_no_file(demo, hook, tmp_path):
    package = "import importlib.util\nhas_ops = bool(importlib.util.find_spec('demo._ops'))\n"
    demo.write({"torch-ext/demo/__init__.py": package, "torch-ext/demo/old.py": ""})
    demo.write({"torch-ext/demo/edited.py": "", "../other/demo.py": "has_ops = 'a namesake'"})
    with zipfile.ZipFile(hook(demo, "editable")) as wheel:
        wheel.extractall(tmp_path / "site")
    code = "import site, sys; site.addsitedir(sys.argv[1]); import demo; print(demo.has_ops)"
    for folder in (tmp_path, demo.path, demo.path / "torch-ext"):
        assert run_python(code, tmp_path / "site", cwd=folder) == "True\n"
    assert run_python(code, tmp_path / "site", cwd=tmp_path / "other") == "a namesake\n"

    (tree,) = demo.path.glob("build/.editable/*")
    (tree / "demo/edited.py").unlink()
    added = {"demo/tuned/h100.json": "tuned", "notes": "noted"}
    displaced = {"demo/edited.py": "saved", "demo/_ops.py": "patched", "demo/new.py": "early"}
    Project(tree, {}).write(added | displaced)
    (tree / "demo/linked").symlink_to(demo.path / "LICENSE")
    (demo.path / "torch-ext/demo/old.py").rename(demo.path / "torch-ext/demo/new.py")
    hook(demo, "editable")
    demo.kbuild("build", "--backend=cpu")
    assert {name: (tree / name).read_text() for name in added} == added
    assert {name: (tree / ".kbuild-kept" / name).read_text() for name in displaced} == displaced
    links = {path.name for path in tree.glob("demo/*") if path.is_symlink()}
    assert links == {"__init__.py", "edited.py", "new.py", "linked"}


def write_wheel(folder, name, files):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-0-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        info = f"{name}-0.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def links(tmp_path):
    """A folder with what stands for kbuild's wheel, which takes long to make."""
    write_wheel(tmp_path / "links", "kbuild", {"kbuild.pth": str(WITH_PACKAGE["PYTHONPATH"])})
    return tmp_path / "links"


def test_uv_syncs_for_the_torch_of_the_project_s_environment(demo, links, tmp_path):
    write_wheel(links, "torch", {"torch.pth": sysconfig.get_path("purelib")})
    write_wheel(links, "einops", {})
    table = '[project]\nname = "demo"\ndynamic = ["version"]\ndependencies = ["torch", "einops"]'
    demo.write({"pyproject.toml": SYSTEM + table})
    run("uv", "venv", "--quiet", "--python", sys.executable, tmp_path / "active")
    env = demo.env | {"VIRTUAL_ENV": tmp_path / "active", "UV_PROJECT_ENVIRONMENT": "own"}
    env |= {"UV_CACHE_DIR": tmp_path / "uv", "PYTHONDONTWRITEBYTECODE": 1}
    options = ["--project", demo.path, "--no-index", "--find-links", links]
    options += ["--python", os.path.realpath(sys.executable)]
    run("uv", "sync", *options, "--no-install-project", cwd=tmp_path, env=env)
    run("uv", "run", *options, "python", "-c", "import demo", "-p", "x", cwd=tmp_path, env=env)


def test_each_installer_builds_in_isolation_for_its_own_torch(demo, links, tmp_path):
    run("uv", "venv", "--quiet", "--python", sys.executable, tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run("uv", "pip", "install", "--python", python, "pip==26.3.1", "build==1.6.1")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "torch.pth").write_text(sysconfig.get_path("purelib"))
    env = demo.env | {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": links, "UV_CACHE_DIR": tmp_path / "uv"}
    env |= {"PYTHONDONTWRITEBYTECODE": 1, "PATH": f"{python.parent}:{os.environ['PATH']}"}
    offline = ["--no-index", "--find-links", links, "--no-deps"]
    for version, command in enumerate(
        [
            ["python", "-m", "pip", "install", "--use-feature=venv-isolation", *offline, "."],
            ["uv", "pip", "install", "--python", python, *offline, "--editable", "."],
        ]
    ):
        table = f'[project]\nname = "demo"\nversion = "{version}"\ndynamic = ["dependencies"]'
        run(*command, cwd=demo.write({"pyproject.toml": SYSTEM + table}).path, env=env)
        assert "Dist: einops" in (packages / f"demo-{version}.dist-info/METADATA").read_text()
    run(python.with_name("pyproject-build"), "--installer=pip", cwd=demo.path, env=env)
    assert set(snapshot(demo.path / "dist")) == {"demo-1.tar.gz", "demo-1-py3-none-any.whl"}
