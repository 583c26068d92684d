"""Git dependencies behind a password or SSH, their submodules, and where no secret may go."""

import base64
import json
import os
import pty
import shutil
import subprocess

import pytest
from git_servers import PASSWORD, USER, git_over_http, sshd
from harness import (
    BWRAP,
    KBUILD,
    PLAIN,
    Project,
    environment_with,
    kernel,
    returning,
    run,
    serve_dependency,
    snapshot,
    tar_of,
)

FETCH = ("toolchain", "fetch", "--variant", PLAIN)
HEADER = {"include/value.h": "#define VALUE 42\n"}


@pytest.fixture
def user(project, tmp_path):
    """Has a home of its own, with no setting of git's."""
    (tmp_path / "user").mkdir()
    project.env |= dict.fromkeys(name for name in os.environ if name.startswith(("GIT_", "SSH_")))
    project.env |= {"HOME": tmp_path / "user", "XDG_CONFIG_HOME": None, "GIT_CONFIG_NOSYSTEM": 1}
    source = returning("VALUE", "#include <value.h>")
    return project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": source})


@pytest.fixture
def library(tmp_path):
    return Project(tmp_path / "repositories/lib", {})


@pytest.fixture
def forge(library):
    with git_over_http(library.path.parent) as server:
        yield server


def depend_on(project, url, commit, **keys):
    lines = [f"{k} = {json.dumps(v)}\n" for k, v in {"git": url, "commit": commit, **keys}.items()]
    project.write({"kbuild.toml": "[dependency.lib]\n" + "".join(lines)})


def at_home(project, files):
    Project(project.env["HOME"], {}).write(files)


def log_in(project):
    at_home(project, {".netrc": f"machine 127.0.0.1 login {USER} password {PASSWORD}\n"})


def log_in_over_http(project, forge):
    """git's own store keeps a password with its protocol, so plain HTTP is the user's choice."""
    at_home(project, {".gitconfig": "[credential]\nhelper = store\n"})
    at_home(project, {".git-credentials": f"http://{USER}:{PASSWORD}@{forge.address}\n"})


def fetched(project, **options):
    layers = project.json(*FETCH, **options)["layers"]
    (root,) = [layer["path"] for layer in layers if layer["name"] == "lib"]
    return {name: data.decode() for name, data in snapshot(project.path / root).items()}


def assert_no_secret(project, *results):
    stored = {**project.tree(), **snapshot(project.env["KBUILD_HOME"])}
    stored["lock"] = (project.path / "kbuild.lock").read_bytes()
    stored["log"] = "".join(result.stdout + result.stderr for result in results).encode()
    for secret in (PASSWORD.encode(), base64.b64encode(f"{USER}:{PASSWORD}".encode())):
        assert [name for name, data in stored.items() if secret in data] == []


@pytest.mark.parametrize("way", ["helper", "rewrite", "variables", "url"])
def test_each_way_to_give_a_password(user, library, forge, way):
    commit = library.write(HEADER).commit()
    library.write({"include/value.h": "#error a later commit\n"}).commit()
    depend_on(user, f"{forge.url}/lib", commit)
    assert "over plain HTTP" in user.fail(*FETCH)

    secret_url = f"http://{USER}:{PASSWORD}@{forge.address}"
    if way == "helper":
        log_in_over_http(user, forge)
    elif way == "rewrite":
        at_home(user, {".gitconfig": f'[url "{secret_url}"]\ninsteadOf = {forge.url}\n'})
    elif way == "variables":
        token = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        setting = {"COUNT": 1, "KEY_0": f"http.{forge.url}.extraHeader"}
        setting["VALUE_0"] = f"Authorization: Basic {token}"
        user.env |= {f"GIT_CONFIG_{key}": value for key, value in setting.items()}
    else:
        depend_on(user, f"{secret_url}/lib", commit)
    # As in a hook, and for someone who is debugging git.
    env = {"GIT_DIR": "/nowhere", "GIT_OBJECT_DIRECTORY": "/nowhere", "GIT_TRACE": 1}
    built = user.kbuild("build", "--variant", PLAIN, env=env)
    assert user.answer() == 42
    inside = user.kbuild("shell", "--variant", PLAIN, "--", "bash", "-c", "export; ls -A ~")
    recorded = user.tree()
    for name in ("provenance.intoto.json", "kbuild-sbom.cdx.json"):
        assert commit.encode() in recorded[f"{PLAIN}/{name}"]

    user.edit("kbuild.toml", '/lib"', '/absent"')
    user.edit("kbuild.toml", commit, "1" * 40)
    failed = user.kbuild(*FETCH, "--json", env=env, status=1)
    assert f"cannot fetch {forge.url}/absent" in failed.stderr
    assert_no_secret(user, built, inside, failed)


def test_a_token_in_an_archive_s_query_is_only_sent(user, server):
    table = serve_dependency(server, tar_of(HEADER)).replace(".tar", f".tar?token={PASSWORD}")
    user.write({"kbuild.toml": table.replace("extra.tar", "absent.tar")})
    failed = user.kbuild(*FETCH, status=1)
    built = user.write({"kbuild.toml": table}).kbuild("build", "--variant", PLAIN)
    assert server.requests[-1] == f"/extra.tar?token={PASSWORD}"
    assert_no_secret(user, failed, built)


def test_a_password_with_a_slash_is_never_shown(user, library, forge):
    commit = library.write(HEADER).commit()
    typed = f"http://{USER}:a/{PASSWORD}@{forge.address}"
    depend_on(user, f"{forge.url}/lib", commit)
    at_home(user, {".gitconfig": f'[url "{typed}"]\ninsteadOf = {forge.url}\n'})
    failed = user.kbuild(*FETCH, env={"KBUILD_MIRROR": typed}, status=1)
    assert "percent-encode" in failed.stderr
    refused = user.kbuild("build", "--variant", PLAIN, "--remote-cache", typed, status=2)

    log_in_over_http(user, forge)
    user.kbuild(*FETCH)
    depend_on(user, f"{typed}/lib", commit)
    assert_no_secret(user, failed, refused, user.kbuild("build", "--variant", PLAIN))


def test_what_a_helper_prints_loses_its_secrets(user, library, forge):
    said = f"tried 'http://{PASSWORD}@a/b' and http://a/c?token={PASSWORD}"
    at_home(
        user, {".gitconfig": f'[credential "{forge.url}"]\nhelper = "!echo >&2 \\"{said}\\""\n'}
    )
    depend_on(user, f"{forge.url}/lib", library.write(HEADER).commit())
    assert "tried 'http://***@a/b' and http://a/c?*** get" in user.fail(*FETCH)


def test_https_with_a_company_s_certificate(user, library, tmp_path):
    log_in(user)
    pem = tmp_path / "company.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=git -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-keyout", pem, "-out", pem)
    with git_over_http(library.path.parent, pem) as forge:
        depend_on(user, f"{forge.url}/lib", library.write(HEADER).commit())
        assert "certificate" in user.fail(*FETCH)
        assert fetched(user, env={"SSL_CERT_FILE": pem}) == HEADER

        # git's own setting comes first.
        at_home(user, {".gitconfig": f"[http]\nsslCAInfo = {pem}\n"})
        depend_on(user, f"{forge.url}/lib", library.commit())
        assert fetched(user, env={"SSL_CERT_FILE": os.devnull}) == HEADER


@pytest.mark.needs_namespaces
def test_ssh(user, library, tmp_path):
    with sshd(tmp_path / "ssh") as server:
        settings = f"[core]\nsshCommand = ssh -F {server.config}\n"
        settings += '[url "git@forge:repositories/"]\ninsteadOf = https://forge.invalid/\n'
        at_home(user, {".gitconfig": settings})
        whole = f"ssh://git@127.0.0.1:{server.port}{library.path}"
        for url in (whole, "https://forge.invalid/lib", "git@forge:repositories/lib"):
            depend_on(user, url, library.write({**HEADER, "include/url": url}).commit())
            assert fetched(user)["include/url"] == url
        user.build(PLAIN)
        assert user.answer() == 42
        assert b"ssh://forge/repositories/lib" in user.tree()[f"{PLAIN}/provenance.intoto.json"]

        depend_on(user, whole, library.commit())
        (server.folder / "user.pub").unlink()
        assert "add a key that the server knows" in user.fail(*FETCH)

        # At a terminal, ssh would ask whether to trust the host, where nobody sees it.
        (server.folder / "known_hosts").unlink()
        ours, theirs = pty.openpty()
        result = subprocess.run(
            ["setsid", "--ctty", "--wait", KBUILD, *FETCH],
            cwd=user.path,
            env=environment_with(user.env),
            stdin=theirs,
            capture_output=True,
            text=True,
            timeout=300,
        )
        os.close(ours)
        os.close(theirs)
        assert "connect once with ssh" in result.stderr


@pytest.mark.parametrize(
    "url", ["/etc", "file:///etc", "ext::sh", "-oProxyCommand=x:y", "ssh://-oX/y", "host:-x"]
)
def test_a_project_names_no_local_path_helper_or_option(user, url):
    depend_on(user, url, "1" * 40)
    assert "is not a git URL" in user.fail(*FETCH)


def bury(library):
    """Puts much data in the distant past and in another ref. Gives a commit that is not a tip."""
    noise = {"noise": os.urandom(200_000).hex()}
    library.write(noise).commit()
    library.git("rm", "--quiet", "noise")
    commits = [library.write(HEADER).commit() for _ in range(9)]
    library.write({"other": os.urandom(200_000).hex()})
    library.git("update-ref", "refs/pull/1/head", library.commit())
    library.git("reset", "--quiet", "--hard", commits[-1])
    return commits[-3]


def test_an_old_server_is_asked_for_no_more_history_than_is_needed(user, library, forge):
    log_in_over_http(user, forge)
    commit = bury(library)
    depend_on(user, f"{forge.url}/lib", "1" * 40)
    assert "has no commit 111" in user.fail(*FETCH)
    forge.is_old = True
    depend_on(user, f"{forge.url}/lib", commit)
    assert fetched(user) == HEADER
    assert forge.sent < 100_000
    depend_on(user, f"{forge.url}/lib", "1" * 40)
    assert "has no commit 111" in user.fail(*FETCH)
    assert 200_000 < forge.sent < 400_000


def test_an_outage_is_waited_for_and_a_refusal_is_not(user, library, forge):
    log_in_over_http(user, forge)
    depend_on(user, f"{forge.url}/lib", library.write(HEADER).commit())
    forge.faults = [403]
    assert "403" in user.fail(*FETCH)
    assert len(forge.requests) == 1
    forge.faults = [503]
    assert "is down or busy; trying again" in user.kbuild(*FETCH).stderr


def test_a_folder_on_a_plain_web_server(user, library, server):
    commit = library.write(HEADER).commit()
    library.commit()
    library.git("update-server-info")
    shutil.copytree(library.path / ".git", server.folder / "lib.git")
    depend_on(user, f"{server.url}/lib.git", commit)
    assert fetched(user) == HEADER


def test_a_host_without_git(user, git_server, forge, tmp_path):
    library, url = git_server
    commit = bury(library)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").symlink_to(BWRAP)
    user.env["PATH"] = tmp_path / "bin"
    depend_on(user, f"{forge.url}/lib", commit)
    assert "git is not on PATH" in user.fail(*FETCH)
    depend_on(user, url, commit)
    assert fetched(user) == HEADER


def commit_with_submodules(repository, files, submodules):
    """`submodules` gives each path's URL and commit."""
    entries = [
        f'[submodule "{path}.x"]\r\npath = {path}\r\nurl = {url}\r\n'
        for path, (url, _) in submodules.items()
    ]
    repository.write({**files, ".gitmodules": "".join(entries)}).commit()
    for path, (_, commit) in submodules.items():
        repository.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    repository.git("commit", "--quiet", "--no-gpg-sign", "--message", "submodules")
    return repository.git("rev-parse", "HEAD")


def test_submodules_on_request_also_through_a_mirror(user, library, forge, tmp_path):
    log_in_over_http(user, forge)
    deep = Project(library.path.with_name("deep"), {}).write({"value.h": "#define VALUE 42\n"})
    middle = commit_with_submodules(
        Project(library.path.with_name("middle"), {}),
        {"src/value.h": '#include "deep/value.h"\n', "README": ""},
        {"src/deep": (f"{forge.url}/deep", deep.commit())},
    )
    submodules = {"third/middle": ("../middle", middle), "tests/unused": ("../absent", "1" * 40)}
    commit = commit_with_submodules(library, {"include/own.h": ""}, submodules)
    folders = ["include", "third/middle/src"]

    depend_on(user, f"{forge.url}/lib", commit, include=folders)
    assert "left out without `submodules = true`: third/middle\n" in user.fail(*FETCH)
    depend_on(user, f"{forge.url}/lib", commit, include=["."])
    assert set(fetched(user)) == {".gitmodules", "include/own.h"}
    depend_on(user, f"{forge.url}/lib", commit, include=["."], submodules=True)
    assert f"cannot fetch {forge.url}/absent" in user.fail(*FETCH)

    depend_on(user, f"{forge.url}/lib", commit, include=folders, submodules=True)
    user.build(PLAIN)
    assert user.answer() == 42

    user.write({"kbuild.lock": '{"version": 1, "layers": {"unknown": []}}'})
    depend_on(user, f"{forge.url}/lib", commit, include=folders[1:], submodules=True)
    mirror = ("toolchain", "mirror", "--out", tmp_path / "mirror")
    assert user.json(*mirror)["added"] == 3
    forge.requests.clear()
    assert user.json(*mirror)["added"] == 0
    assert set(fetched(user, env={"KBUILD_MIRROR": tmp_path / "mirror"})) == {
        "third/middle/src/value.h",
        "third/middle/src/deep/value.h",
    }
    assert forge.requests == []


def test_a_link_into_a_submodule(user, library, forge):
    log_in_over_http(user, forge)
    other = Project(library.path.with_name("other"), {}).write({"h/value.h": "#define VALUE 7\n"})
    library.write({"include/own.h": ""})
    (library.path / "include/value.h").unlink(missing_ok=True)
    (library.path / "include/value.h").symlink_to("../third/other/h/value.h")
    commit = commit_with_submodules(library, {}, {"third/other": ("../other", other.commit())})
    depend_on(user, f"{forge.url}/lib", commit, submodules=True)
    user.build(PLAIN)
    assert user.answer() == 7


def test_a_submodule_cannot_read_the_host_s_repositories(user, library, forge, tmp_path):
    log_in_over_http(user, forge)
    private = Project(tmp_path / "private", {}).write(HEADER)
    for url in (private.path, f"file://{private.path}", "../../../private", "ext::true"):
        commit = commit_with_submodules(library, {}, {"include": (url, private.commit())})
        depend_on(user, f"{forge.url}/lib", commit, submodules=True)
        assert "has no URL that kbuild may fetch" in user.fail(*FETCH)
    commit = commit_with_submodules(library, {}, {"include": ("x\n[Include]\npath = /a", commit)})
    depend_on(user, f"{forge.url}/lib", commit, submodules=True)
    assert "includes other files" in user.fail(*FETCH)
