"""No secret is printed or written, and each is sent only to the server that it is for."""

import base64
import contextlib
import gzip
import io
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from harness import (
    KBUILD,
    PLAIN,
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
from leaks import ARCHIVE, SPEC, recorder
from test_downloads import needing_a_package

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
