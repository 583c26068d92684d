"""What is printed or published loses its secrets, and nothing else."""

import gzip
import json
import re
import sys
import tarfile
from pathlib import Path

import pytest
from extensions import answering, write_extension
from harness import (
    PLAIN,
    WITH_PACKAGE,
    Project,
    dependency,
    run,
    snapshot,
)
from leaks import ARCHIVE, FETCH, SDIST, SPEC, archive_at, recorder, repository_at
from servers import ON_SLURM
from test_shards import submitted_job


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
