"""No secret is printed or written, and each is sent only to the server that it is for."""

import base64
import contextlib
import gzip
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from extensions import answering, write_extension
from harness import (
    GENERAL,
    KBUILD,
    PLAIN,
    WITH_PACKAGE,
    Project,
    dependency,
    environment_with,
    kernel,
    returning,
    run,
    snapshot,
    tar_of,
)
from hub import TOKEN
from hub_server import refusal
from leaks import Secrets, recorder
from servers import ON_SLURM
from test_downloads import needing_a_package
from test_shards import submitted_job

ARCHIVE = tar_of({"include/extra.h": "#define EXTRA 5\n"})
FETCH = ("toolchain", "fetch", "--variant", PLAIN)
SPEC = GENERAL.replace(', "cuda", "rocm"', "") + '[general.hub]\nrepo-id = "org/demo"\n'
SDIST = "import kbuild.backend; kbuild.backend.build_sdist('sdist')"

# The server that each secret may reach. Any other secret may reach none.
MEANT_FOR = {
    "origin": {"dependency password", "dependency query", "git user", "git rewrite"},
    "mirror": {"mirror"},
    "cache": {"cache token", "cache password"},
    "bucket": {"session token"},
    "index": {"pip", "conda"},
    "proxy": {"proxy"},
    "hub": {"hub token"},
}

# What a command needs in order to get to its work. Any other is run without arguments.
ARGUMENTS = {
    "init": ["new-kernel", "--overwrite"],
    "build": ["--trace=trace.json", "--record-timings=timings.json", "--explain"],
    "watch": ["--", "echo", "watched"],
    "test": ["--current-env"],
    "testshell": ["--current-env", "--", "true"],
    "inspect": ["build"],
    "diff": ["build", "build"],
    "package": ["--out=dist", "--overwrite", "--archives", "--wheels"],
    "sign": ["--key=../cosign.key"],
    "ci": ["--overwrite"],
    "list-shards": ["--shards=2"],
    "generate": ["--out=cmake"],
    "shell": ["--", "bash", "-c", "export"],
    "devshell": ["--", "bash", "-c", "export"],
    "toolchain export": ["--out=export.tar.zst", "--overwrite"],
    "toolchain mirror": ["--out=mirror"],
    "toolchain import": ["export.tar.zst"],
    "clean-pyproject": ["--dry-run"],
    "completions": ["bash"],
    "slurm-task": ["kbuild.toml"],
    "python-call": ["--out=."],
}
# With the lock or the store of a build, these would go through whole compilers.
WITHOUT_COMPILERS = ("toolchain export", "toolchain mirror", "store ")


def all_commands():
    """Each command's help, by its name."""
    sections = re.findall(
        r"## kbuild (.+)\n\n```text\n((?s:.*?))```", run(KBUILD, "generate-docs").stdout
    )
    return {name: text for name, text in sections if "SUBCOMMANDS:" not in text}


@pytest.fixture
def secrets():
    return Secrets()


@pytest.fixture
def user(project, tmp_path):
    """Has a home of its own, and none of this machine's settings for the network."""
    pattern = (
        r"(?i)(GIT|SSH|PIP|UV|CONDA|MAMBA|AWS)_.*|.*_proxy|NETRC|(CONDA|MAMBA)RC|CURL_CA_BUNDLE"
    )
    project.env |= dict.fromkeys(name for name in os.environ if re.fullmatch(pattern, name))
    project.home = Project(tmp_path / "user", {})
    project.env |= {"HOME": project.home.path, "XDG_CONFIG_HOME": None, "GIT_CONFIG_NOSYSTEM": 1}
    project.env |= {"KBUILD_DOWNLOAD_PATIENCE": 0, "KBUILD_MIRROR": None}
    return project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1)})


class Survey:
    """A user with a secret in every place, whose every connection ends at one of these servers."""

    def __init__(self, user, hub, secrets, servers):
        self.user, self.hub, self.secrets, self.servers = user, hub, secrets, servers
        self.printed, self.succeeded = {}, set()
        secrets["hub token"] = TOKEN
        servers["origin"].files["/extra.tar"] = ARCHIVE
        servers["proxy"].refuses = True
        self.plant_in_variables()
        self.plant_in_home()
        self.plant_in_project()

    def url(self, server, place):
        return f"http://me:{self.secrets[place]}@{self.servers[server].address}"

    def plant_in_variables(self):
        secrets, proxy = self.secrets, self.url("proxy", "proxy")
        self.user.env |= self.hub.env | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "http_proxy": proxy,
            "https_proxy": proxy.removeprefix("http://"),
            "KBUILD_MIRROR": self.url("mirror", "mirror") + " s3://bucket/mirror",
            "KBUILD_DEBIAN_MIRROR": self.url("mirror", "debian"),
            "KBUILD_DEBIAN_SNAPSHOT": self.url("mirror", "snapshot"),
            "KBUILD_REMOTE_CACHE": self.servers["cache"].url,
            "KBUILD_REMOTE_CACHE_TOKEN": secrets["cache token"],
            "KBUILD_REMOTE_CACHE_USER": "me",
            "KBUILD_REMOTE_CACHE_PASSWORD": secrets["cache password"],
            "AWS_ENDPOINT_URL_S3": self.servers["bucket"].url,
            "AWS_ACCESS_KEY_ID": "AKIAMADEUP",
            "AWS_SECRET_ACCESS_KEY": secrets["secret key"],
            "AWS_SESSION_TOKEN": secrets["session token"],
            "COSIGN_PASSWORD": secrets["cosign"],
            "GITHUB_TOKEN": secrets["github"],
            "PIP_RETRIES": 0,
            "MAMBA_RETRY_TIMEOUT": 0,
        }

    def plant_in_home(self):
        secrets = self.secrets
        netrc = f"machine 127.0.0.2 login me password {secrets['netrc']}\n"
        netrc += f"default login me password {secrets['netrc default']}\n"
        git = f'[url "{self.url("origin", "git rewrite")}"]\ninsteadOf = https://forge.invalid\n'
        git += f"[http]\nextraHeader = Authorization: Bearer {secrets['git header']}\n"
        git += "[credential]\nhelper = store\n"
        self.user.home.write(
            {
                ".netrc": netrc,
                ".gitconfig": git,
                ".git-credentials": f"https://me:{secrets['git store']}@127.0.0.2\n",
                ".config/pip/pip.conf": f"[global]\nindex-url = {self.url('index', 'pip')}\n",
                ".condarc": f"channel_alias: {self.url('index', 'conda')}\n",
                "../hf-home/token": secrets["token file"],
            }
        )
        self.user.env["PIP_CONFIG_FILE"] = self.user.home.path / ".config/pip/pip.conf"
        self.user.env["CONDARC"] = self.user.home.path / ".condarc"

    def plant_in_project(self):
        url = self.url("origin", "dependency password") + "/extra.tar"
        self.settings = dependency(f"{url}?token={self.secrets['dependency query']}", ARCHIVE)
        self.spec = f"# From {self.url('origin', 'comment')}\n{SPEC}"
        card = f"# {{{{ repo_id }}}}\npip install -i {self.url('index', 'card')} demo\n"
        self.user.write({"kbuild.toml": self.settings, "CARD.md": card})
        self.user.git("init", "--quiet")
        self.user.git("remote", "add", "origin", self.url("origin", "git remote"))
        self.user.write({".git/info/exclude": "*\n"})

    def commit(self, files):
        self.user.write(files).git("add", "--force", "kbuild.toml", "CARD.md", *files)
        self.user.git("commit", "--quiet", "--no-gpg-sign", "--message=change")

    def run(self, command, *arguments, env=None):
        argv = [KBUILD, *command.split(), *arguments]
        environment = environment_with(self.user.env | (env or {}))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(argv, env=environment, cwd=self.user.path, **pipes) as job:
            output = b""
            if command == "watch":
                while (line := job.stdout.readline()) and not re.match(b"watched|.*error:", line):
                    output += line
                output += line
                job.terminate()
            request = b'{"function": "build_sdist"}' if command == "python-call" else b""
            output += job.communicate(request)[0]
        self.printed[len(self.printed), command, arguments] = output
        if job.returncode == 0 or b"watched\n" in output:
            self.succeeded.add(command)
        return output.decode(errors="replace")

    def run_all(self, *, skip=(), as_json=False):
        for command, text in all_commands().items():
            if not command.startswith(skip):
                options = ["--json"] * (as_json and "--json" in text)
                self.run(command, *options, *ARGUMENTS.get(command, []))

    def sent(self):
        sent = {name: server.received for name, server in self.servers.items()}
        sent["hub"] = [repr(self.hub.requests).encode()]
        for repository in self.hub.repositories.values():
            for tree in repository.commits.values():
                sent["hub"] += [data for data in tree.values() if isinstance(data, bytes)]
        return {
            name: set().union(*map(self.secrets.found_in, parts)) for name, parts in sent.items()
        }

    def leaks(self):
        top = self.user.path.parent
        planted = r"user/\.[-\w/.]+|hf-home/token|project/((k?build\.toml|CARD\.md)|\.git/.*)"
        written = {
            name: data for name, data in snapshot(top).items() if not re.fullmatch(planted, name)
        }
        found = {
            where: self.secrets.found_in(data) for where, data in (self.printed | written).items()
        }
        found |= {name: places - MEANT_FOR[name] for name, places in self.sent().items()}
        return {where: places for where, places in found.items() if places}


@pytest.fixture
def survey(user, hub, secrets):
    with contextlib.ExitStack() as stack:
        servers = {name: stack.enter_context(recorder()) for name in MEANT_FOR if name != "hub"}
        yield Survey(user, hub, secrets, servers)


def as_library(survey):
    spec = survey.spec + "[library]\n" + kernel("k", "cpu", ["k.cpp"])
    return {"build.toml": spec, "k.cpp": returning("EXTRA", "#include <extra.h>\n")}


def as_python(survey):
    spec = survey.spec + "[torch-noarch]\n"
    tests = {"tests/test_it.py": "def test_it():\n    pass\n"}
    return {"build.toml": spec, "torch-ext/demo/__init__.py": "", **tests}


def test_every_command_at_work(survey, make_project, tmp_path):
    user = survey.user
    run("cosign", "generate-key-pair", env=user.env, cwd=tmp_path)
    # The shell's tools come from the real conda-forge, which the survey's user cannot reach.
    make_project(tmp_path, "other").library("", {}).kbuild(
        "shell", "--variant", PLAIN, "--", "true"
    )
    survey.commit({**as_library(survey), "kbuild.lock": '{"version": 1, "layers": {"none": []}}'})
    for command in ("toolchain export", "toolchain mirror"):
        survey.run(command, *ARGUMENTS[command])
    survey.run_all(skip=(*WITHOUT_COMPILERS, "test"))

    assert survey.leaks() == {}

    shutil.rmtree(user.path / "build")
    shutil.rmtree(user.path / "dist")
    survey.hub.repositories.clear()
    survey.commit(as_python(survey))
    survey.run_all(skip=WITHOUT_COMPILERS, as_json=True)
    survey.run("package", "--out=served", "--wheels", f"--base-url={survey.url('index', 'base')}")
    for option in ("--remote-cache", "--kbuild-url"):
        pin = [f"--kbuild-pin={'1' * 64}"] * (option == "--kbuild-url")
        for url in (
            survey.url("cache", option),
            f"http://127.0.0.1/?token={survey.secrets[option]}",
        ):
            survey.run("ci", "--overwrite", f"{option}={url}", *pin)
            assert (
                survey.secrets.found_in(b"".join(snapshot(user.path / ".github").values())) == set()
            )
    for command in ("store info", "store verify", "store gc"):
        survey.run(command, env={"KBUILD_HOME": tmp_path / "empty"})

    assert survey.leaks() == {}
    # These need Slurm and a pybind11 binding.
    failed = set(all_commands()) - survey.succeeded - {"slurm-task", "draft-binding"}
    assert not failed, [text for key, text in survey.printed.items() if key[1] in failed]
    sent = survey.sent()
    assert {"dependency password", "dependency query"} <= sent["origin"]
    assert all(sent[name] for name in ("mirror", "cache", "bucket", "hub"))


def test_every_command_when_the_servers_refuse(survey):
    user, secrets = survey.user, survey.secrets
    for server in survey.servers.values():
        server.refuses = True
    survey.hub.intercept = lambda request: refusal(401, str(request.headers))
    survey.commit(as_library(survey))
    survey.run_all(skip=("store ", "test", "toolchain export", "toolchain mirror"), as_json=True)

    origin = f"http://{secrets['git user']}@{survey.servers['origin'].address}"
    for url in (
        origin,
        survey.servers["origin"].url,
        "https://forge.invalid",
        "https://far.invalid",
    ):
        user.write({"kbuild.toml": f'[dependency.x]\ngit = "{url}/x"\ncommit = "{"1" * 40}"\n'})
        assert "cannot fetch" in survey.run("toolchain fetch", "--variant", PLAIN)
    user.write({"kbuild.toml": dependency("https://far.invalid/x", ARCHIVE)})
    survey.run("toolchain fetch", "--variant", PLAIN)
    user.write({"kbuild.toml": ""})
    for cache in (survey.servers["cache"].url, "s3://bucket/cache"):
        survey.run(
            "build", "--no-cache", "--remote-cache", cache, env={"KBUILD_REMOTE_CACHE_TOKEN": None}
        )
    survey.run("upload", "--check-access")
    env = dict(user.env)
    for source in ("conda", "wheel"):
        (user.path / "kbuild.lock").unlink(missing_ok=True)
        needing_a_package(user, source, "unused").env = dict(env)
        assert "could not fetch" in survey.run("toolchain fetch", "--variant", PLAIN)

    assert survey.leaks() == {}
    sent = survey.sent()
    assert sent["index"] == MEANT_FOR["index"] and sent["proxy"] and "git rewrite" in sent["origin"]


def test_every_command_option_and_variable_with_a_misplaced_secret(survey, tmp_path):
    user, url = survey.user, survey.url("origin", "misplaced")
    user.env["KBUILD_HOME"] = tmp_path / "empty"
    user.write({"build.toml": SPEC.replace("[general]", f'[general]\nsource = "{url}')})
    survey.run_all(as_json=True)
    for command, text in all_commands().items():
        arguments = [] if command == "init" else ARGUMENTS.get(command, [])
        for option in ["--unknown", *re.findall(r"(--[-a-z]+) [A-Z]+\b", text)]:
            survey.run(command, f"{option}={url}", *(x for x in arguments if option not in x))
        survey.run(command, url)
    user.write({"build.toml": SPEC + "[library]\n" + kernel("k", "cpu", ["k.cpp"])})
    for name in ("REMOTE_CACHE", "REMOTE_CACHE_READ_ONLY", "MIRROR", "RUNNER", "CACHE_SIZE"):
        env = {f"KBUILD_{name}": f"x{url}", "KBUILD_HOME": tmp_path / "home"}
        assert "error" in survey.run("build", "--json", env=env)
    survey.run("upload", "--check-access", env={"HF_ENDPOINT": f"x{url}"})
    assert survey.leaks() == {}


def test_the_survey_finds_what_leaks(survey):
    secrets, top = survey.secrets, survey.user.path
    env = {"KBUILD_MIRROR": survey.url("cache", "astray")}
    survey.run("toolchain fetch", "--variant", PLAIN, env=env)
    survey.user.write({"CARD.md": secrets["shown"], "build.toml": SPEC + "[library]\n"})
    survey.run("fill-card")
    with zipfile.ZipFile(wheel := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner", gzip.compress(tar_of({"file": secrets["packed"]})))
    (top / "a.whl").write_bytes(wheel.getvalue())
    for before in ("", "a", "a:"):
        (top / f"basic{len(before)}").write_bytes(
            base64.b64encode(f"{before}{secrets['coded']}".encode())
        )
    (top / "escaped").write_text("".join(f"%{ord(letter):02X}" for letter in secrets["escaped"]))
    leaks = survey.leaks()
    assert set().union(*leaks.values()) == {"shown", "packed", "coded", "escaped", "astray"}
    assert all(f"project/basic{shift}" in leaks for shift in range(3))


@pytest.mark.parametrize(
    "url",
    [
        "https://SECRET@example.org/a",
        "https://SECRET/SECRET@example.org/a",
        "git+https://me:SECRET@example.org/a@v1.0",
        "HTTPS://me@corp.org:SECRET@example.org/a",
        "ssh://me:SECRET@example.org/a",
        "https://me:SECRET@SECRET/SECRET:SECRET@example.org/a",
        "https://me:SECRET%2F#SECRET?SECRET'SECRET@example.org/a",
        "https://me:1234/SECRET@example.org/a",
        "https://me:12;SECRET@forge/example.org/a@v1",
        "https://me:$SECRET SECRET@example.org/a",
        "https://me:{SECRET}@example.org/a",
        "https://me:\u00e9SECRET@example.org/a",
        "https:/SECRET@example.org/a",
        "https//me:SECRET@example.org/a",
        "me:SECRET@example.org/a",
        "https://example.org/a?X-Amz-Signature=SECRET&b=SECRET",
        "https://example.org/a?SECRET",
    ],
)
def test_an_excerpt_hides_any_form_of_secret_and_keeps_its_caret(user, url):
    url = url.replace("SECRET", "sesame")
    line = f'x = {{ git = "{url}", comit = 1 }}'
    shown = user.write({"kbuild.toml": f"[dependency]\n{line}\n"}).fail("check-config")
    excerpt, caret = shown.splitlines()[1:3]
    assert "example.org/a" in excerpt and excerpt[caret.index("^") :].startswith("comit")
    for text in (f'git = "{url}', f"git = {url}", f'git = "x {url}"'):
        user.write({"kbuild.toml": f"[dependency.x]\n{text}\n"})
        result = user.kbuild("check-config", "--json", status=1)
        shown += result.stderr + json.loads(result.stdout)["error"]["message"]
    assert "sesame" not in shown


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@example.org:22/a",
        "git@example.org:a/b",
        "https://example.org:8443/a@v1",
        "https://example.org, me@example.org",
        "lib.so:memcpy@GLIBC_2.14",
        "file:///home/me@corp.example.org/cache",
        "/usr/bin:/home/me@corp.example.org/bin",
        "q[:,:n]@k.transpose(0,1)",
        "tcp://{host}:{port}",
    ],
)
def test_what_holds_no_secret_stays_readable(user, text):
    assert f"'{text.lower()}'" in user.fail("doctor", "--runner", text, status=2).lower()


def test_a_card_loses_its_secrets_and_nothing_else(user):
    harmless = f"""
[![](https://img.shields.io/pypi/v/x?style=flat&logo=python)](https://a.org/forum?id=1)
![](https://codecov.io/gh/a/b/graph/badge.svg?token=ABCDEF1234)
|https://a.org|me@a.org| (https://a.org)me@a.org https://a.org\u3002me@a.org
docker://ubuntu:24.04@sha256:{"12ab" * 16}
https://<user>:<token>@a.org https://me:${{token}}@a.org https://YOUR_TOKEN@a.org
https://a.org/b?token=<your-token> https://a.org/b?token={{token}}&page=2
"""
    card = harmless + "https://me:sesame@a.org https://sesame:@a.org https://a.org?a=<b>&key=sesame"
    user.write({"CARD.md": card, "build.toml": SPEC + "[torch-noarch]\n"})
    user.write({"torch-ext/demo/__init__.py": ""})
    hidden = "https://***@a.org https://***@a.org https://a.org?***"
    assert user.kbuild("fill-card").stdout.strip() == (harmless + hidden).strip()


@pytest.mark.parametrize("proxy", ["http://me:{}@127.0.0.1:1", "me:{}@127.0.0.1:1", "me:{}@proxy"])
@pytest.mark.parametrize("password", ["qq/zz", "qq zz", "qq#zz?" + "z" * 300])
def test_a_malformed_proxy_is_quoted_without_its_password(user, proxy, password):
    env = {"http_proxy": proxy.format(password)}
    for table in (archive_at, repository_at):
        shown = user.write({"kbuild.toml": table("http://127.0.0.1:1")}).fail(*FETCH, env=env)
        assert "proxy" in shown and not re.search("qq|zz", shown), shown


def test_a_shard_s_log_and_result(user, secrets, slurm, tmp_path):
    line = f'const char* url = "https://me:{secrets["source"]}@example.org"; mistake;'
    env = slurm | {"KBUILD_REMOTE_CACHE_TOKEN": secrets["token"], "HF_TOKEN": secrets["hub"]}
    options = (*ON_SLURM, "--shards=1", "--slurm-partition=later", "--variant", PLAIN)
    user.write({"k.cpp": line})
    with (
        recorder() as cache,
        user.start("build", *options, "--remote-cache", cache.url, env=env) as build,
    ):
        job = run("scontrol", "show", "job", submitted_job(build), env=slurm).stdout
        folder = Path(re.search("WorkDir=(.*)", job)[1])
        holders = [name for name, data in snapshot(folder).items() if secrets.found_in(data)]
        assert sorted(holders) == ["project/k.cpp", "variables/KBUILD_REMOTE_CACHE_TOKEN"]
        # The job's folder goes when the build ends.
        kept = Project(tmp_path / "kept", {}).write({"1.log": "", "1.unfinished": ""}).path
        for file in kept.iterdir():
            (folder / file.name).symlink_to(file)
        cache.refuses = True
        run("scontrol", "update", "PartitionName=later", "State=UP", env=slurm)
        shown = job + "".join(build.communicate())
    log = (kept / "1.log").read_text()
    assert "401" in log and "mistake" in log and "mistake" in shown
    assert secrets.found_in(shown.encode() + b"".join(snapshot(kept).values())) == set()


def test_a_compiler_s_excerpt_and_a_python_exception(user, secrets):
    line = f'const char* url = "https://me:{secrets["source"]}@example.org"; mistake;'
    shown = user.write({"k.cpp": line}).fail("build", "--variant", PLAIN)
    excerpt, caret = re.search(r"(.*example.org.*)\n(.*)", shown).groups()
    assert excerpt[caret.index("^") :] == "mistake;"
    user.write({"kbuild.toml": f"git = https://me:{secrets['settings']}@example.org"})
    env = user.env | WITH_PACKAGE
    shown += run(sys.executable, "-c", SDIST, env=env, cwd=user.path, status=1).stderr
    assert "invalid TOML" in shown and secrets.found_in(shown.encode()) == set()


def test_a_spec_with_a_secret_is_refused(user):
    spec = (user.path / "build.toml").read_text()
    for key, url in {
        "source": "https://me:sesame@a.org/b",
        "upstream": "https://sesame@dev.azure.com/team/a/_git/b",
    }.items():
        user.write({"build.toml": spec.replace("[general]", f'[general]\n{key} = "{url}"')})
        error = user.fail("build")
        assert f"general.{key} holds a password" in error and "sesame" not in error
    user.write({"build.toml": spec + 'cxx-flags = ["-DAT=https://a.org/b?token=sesame"]\n'})
    assert "holds a password" in user.fail("generate", "--out=cmake")
    for url in (
        "ssh://git@a.org/b",
        "git+ssh://me@a.org/b",
        "git@a.org:b",
        "https://a.org/b@v1",
        "https://a.org/b?tab=readme-ov-file",
        "https://me@bitbucket.org/team/b.git",
        "https://team@dev.azure.com/team/a/_git/b",
    ):
        user.write({"build.toml": spec.replace("[general]", f'[general]\nsource = "{url}"')})
        user.kbuild("list-variants")


def test_an_sdist_has_its_urls_without_their_secrets(user):
    url = "https://me:se/s@me@example.org/a?X-Amz-Signature=sesame"
    pin = {"source": "url", "name": "a", "version": "1", "url": url, "sha256": "0" * 64}
    comment = f"# {url} ssh://git:sesame@example.org/b https://example.org/c?page=2\n"
    files = {
        "build.toml": SPEC + "[torch-noarch]\n" + comment,
        "torch-ext/demo/__init__.py": "",
        "README.md": comment,
        "pyproject.toml": '[project]\nname = "demo"\nversion = "1"\nreadme = "README.md"\n'
        + comment,
        "kbuild.toml": dependency(url, ARCHIVE),
        "kbuild.lock": json.dumps({"version": 1, "layers": {"cutlass-4.0": [pin]}}),
    }
    user.write(files)
    (user.path / "sdist").mkdir()
    run(sys.executable, "-c", SDIST, env=user.env | WITH_PACKAGE, cwd=user.path)
    with tarfile.open(user.path / "sdist/demo-1.tar.gz") as archive:
        for name, text in files.items():
            expected = text.replace(url, "https://example.org/a").replace("git:sesame", "git")
            assert archive.extractfile(f"demo-1/{name}").read().decode() == expected
        metadata = archive.extractfile("demo-1/PKG-INFO").read().decode()
    assert "?page=2" in metadata and "sesame" not in metadata


def test_an_extension_s_readme_in_an_sdist(user, secrets):
    readme = {"README.md": f"pip install -i https://me:{secrets['index']}@example.org demo\n"}
    write_extension(user, answering("demo._C", "cpu", 1), readme, 'project.readme = "README.md"')
    user.write({"pyproject.toml": ""})
    (user.path / "sdist").mkdir()
    run(sys.executable, "-c", SDIST, env=user.env | WITH_PACKAGE, cwd=user.path)
    (sdist,) = snapshot(user.path / "sdist").values()
    assert gzip.decompress(sdist).count(b"-i https://example.org demo") == 2
    assert secrets.found_in(sdist) == set()


@pytest.fixture
def certificate(user, tmp_path):
    pem = tmp_path / "company.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=x"
    request += " -addext subjectAltName=IP:127.0.0.1,DNS:localhost"
    run("openssl", *request.split(), "-keyout", pem, "-out", pem)
    user.env["SSL_CERT_FILE"] = pem
    return pem


def logins(user, secrets, server, table, **options):
    """Which secrets a fetch of this dependency, which no server has, brings to `server`."""
    server.received.clear()
    user.write({"kbuild.toml": table}).fail(*FETCH, **options)
    return secrets.found_in(b"".join(server.received))


def archive_at(url):
    return dependency(f"{url}/absent.tar", ARCHIVE)


def repository_at(url):
    return f'[dependency.x]\ngit = "{url}/absent"\ncommit = "{"1" * 40}"\n'


@pytest.mark.parametrize("table", [archive_at, repository_at])
def test_a_login_of_netrc_goes_only_to_its_host_and_over_https(user, secrets, certificate, table):
    netrc = f'# default\nmachine localhost\n  login me\n  password "{secrets["named"]} #"\n'
    netrc += f"macdef init\nmachine 127.0.0.1 login me password {secrets['macro']}\n\n"
    user.home.write({".netrc": netrc + f"default login me password {secrets['default']}\n"})
    with recorder(certificate) as secure, recorder(certificate) as front, recorder() as plain:
        secure.wants_login = plain.wants_login = True
        named, exposed = (x.url.replace("127.0.0.1", "localhost") for x in (secure, plain))
        assert logins(user, secrets, secure, table(named)) == {"named"}
        assert logins(user, secrets, secure, table(secure.url)) == set() and secure.received
        for url in (exposed, exposed.replace("://", "://me@")):
            assert logins(user, secrets, plain, table(url)) == set() and plain.received

        front.moved_to = named
        assert logins(user, secrets, secure, table(front.url)) == {"named"}
        for server, front.moved_to in ((secure, secure.url), (plain, exposed)):
            url = front.url.replace("127.0.0.1", "localhost")
            assert logins(user, secrets, server, table(url)) == set() and front.received

        # Here the user chooses plain HTTP.
        user.home.write({".gitconfig": f'[url "{exposed}"]\ninsteadOf = {secure.url}\n'})
        env = {"KBUILD_MIRROR": exposed if table is archive_at else None}
        assert logins(user, secrets, plain, table(secure.url), env=env) == {"named"}


def test_git_s_settings_for_any_server_are_not_for_one_that_a_project_names(
    user, secrets, certificate
):
    def helper(place):
        return f'helper = "!echo username=me; echo password={secrets[place]}; :"\n'

    header = f"extraHeader = Private-Token: {secrets['header']}\n"
    askpass = (
        user.home.write({"askpass": f"#!/bin/sh\necho {secrets['askpass']}\n"}).path / "askpass"
    )
    askpass.chmod(0o755)
    user.env["GIT_ASKPASS"] = askpass
    with recorder(certificate) as secure, recorder() as plain:
        secure.wants_login = plain.wants_login = True
        user.home.write({".gitconfig": f"[http]\n{header}[credential]\n{helper('helper')}"})
        for url in (secure.url.replace("://", "://me@"), secure.url):
            assert logins(user, secrets, secure, repository_at(url)) == set() and secure.received
        assert "credential.https://HOST.username" in user.fail(*FETCH)
        assert logins(user, secrets, plain, repository_at(plain.url)) == set()
        assert "over plain HTTP" in user.fail(*FETCH)

        settings = f'[credential]\n{helper("helper")}[credential "{plain.url}"]\n{helper("own")}'
        user.home.write({".gitconfig": f'{settings}[http "{plain.url}"]\n{header}'})
        assert logins(user, secrets, plain, repository_at(plain.url)) == {"own", "header"}

        named = f'[credential "{secure.url}"]\nusername = me\n'
        choosy = helper("choosy").replace("!", "!grep -q host=127.0.0.1 || exit; ")
        for settings, sent in {
            named: {"askpass"},
            f"{named}[credential]\n{helper('helper')}": {"helper"},
            "[credential]\nusername = me\n": set(),
            '[credential "https://other.invalid"]\nusername = me\n': set(),
            f"[credential]\n{choosy}": {"choosy"},
            f'[credential]\n{helper("helper")}[credential "{secure.url}"]\n{helper("own")}': {
                "own"
            },
        }.items():
            user.home.write({".gitconfig": settings})
            assert logins(user, secrets, secure, repository_at(secure.url)) == sent, settings


def test_a_rewrite_that_names_no_host_gives_it_no_login(user, secrets):
    user.home.write({".netrc": f"machine 127.0.0.1 login me password {secrets['netrc']}\n"})
    with recorder() as plain:
        plain.wants_login = True
        table = repository_at(f"git://{plain.address}")
        user.home.write({".gitconfig": '[url "http://"]\ninsteadOf = git://\n'})
        assert logins(user, secrets, plain, table) == set() and plain.received
        for host in ("", "127.0.0"):
            rule = f'[url "http://me:{secrets["rule"]}@{host}"]\ninsteadOf = git://{host}\n'
            user.home.write({".gitconfig": rule})
            assert logins(user, secrets, plain, table) == set()
            assert "name the whole host" in user.fail(*FETCH)


def test_a_project_s_password_leaves_the_user_s_store_alone(user, secrets):
    with recorder() as plain:
        stored = f"http://me:{secrets['own']}@{plain.address}\n"
        files = {".gitconfig": "[credential]\nhelper = store\n", ".git-credentials": stored}
        user.home.write(files)
        plain.refuses = True
        table = repository_at(f"http://me:{secrets['project']}@{plain.address}")
        assert logins(user, secrets, plain, table) == {"project"}
        assert (user.home.path / ".git-credentials").read_text() == stored


@pytest.mark.parametrize("source", ["conda", "wheel"])
def test_a_package_client_gets_no_default_login(user, secrets, source):
    with recorder() as index:
        index.wants_login = True
        needing_a_package(user, source, index.url)
        netrc = f"default login me password {secrets['default']}\n"
        user.home.write({".netrc": netrc})
        assert logins(user, secrets, index, "") == set() and index.received
        user.home.write(
            {".netrc": f"machine 127.0.0.1 login me password {secrets['own']}\n{netrc}"}
        )
        assert logins(user, secrets, index, "") == {"own"}
