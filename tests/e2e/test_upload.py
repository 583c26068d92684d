"""kbuild upload, against the stand-in Hub."""

import json
import os
import ssl

import pytest
from harness import CPU, KBUILD, run, run_python
from hub import READ_TOKEN, REPO_TOKEN, TOKEN
from hub_server import Reply
from releases import PYTHON_VARIANTS, as_published, variants_of

MIXED = "--allow-mixed-sources"


def methods(hub):
    return [method for method, _, _ in hub.requests]


def test_the_real_client_can_use_the_stand_in(hub, tmp_path):
    files = {"README.md": b"# m\n", "a/one.bin": b"\0" * 99, "a/parts.bin": b"\0x" * 99_999}
    files |= {f"many/{number}.txt": b"%d" % number for number in range(15)}
    code = """
        import ast, pathlib, sys
        import huggingface_hub as hf
        files = ast.literal_eval(sys.stdin.read())
        hf.create_repo("org/model", private=True)
        hf.create_commit("org/model", [hf.CommitOperationAdd(*file) for file in files.items()],
                         commit_message="add")
        folder = pathlib.Path(hf.snapshot_download("org/model"))
        print(all((folder / path).read_bytes() == data for path, data in files.items()))

        hf.upload_file(path_or_fileobj=b"", path_in_repo="x", repo_id="org/model", create_pr=True)
        (found,) = hf.get_repo_discussions("org/model", author=hf.whoami()["name"])
        print(hf.get_discussion_details("org/model", found.num).target_branch)
        (ref,) = hf.list_repo_refs("org/model", include_pull_requests=True).pull_requests
        print(len(hf.list_repo_commits("org/model", revision=ref.ref)))
    """
    assert run_python(code, env=hub.env, input=repr(files)) == "True\nrefs/heads/main\n3\n"
    assert hub.repositories["model", "org/model"].private
    assert hub.files("main", "org/model", "model") == {".gitattributes": b"", **files}
    assert methods(hub).count("PUT") == 5


def test_two_versions_load_side_by_side(compiled_versions, project, hub):
    for version, folder in compiled_versions.items():
        result = project.kbuild("upload", folder.parent, env=hub.env)
        assert result.stdout == f"Kernel uploaded: {hub.url}/kernels/org/demo/tree/v{version}\n"
    code = """
        from kernels import get_kernel
        loaded = [get_kernel("org/demo", version=n, backend="cpu") for n in (1, 2)]
        print([kernel.scale(3) for kernel in loaded])
    """
    assert run_python(code, env=hub.env) == "[30, 60]\n"


def test_only_what_changed_is_sent_and_only_our_stale_files_go(python_kernel, hub, tmp_path):
    python_kernel.write({"torch-ext/demo/old/notes.txt": "x", "torch-ext/demo/naïve #1.txt": ""})
    python_kernel.kbuild("build-and-upload", "--output-json", tmp_path / "result.json")
    result = json.loads((tmp_path / "result.json").read_text())
    assert {key: result[key] for key in ("status", "repo_id", "branch", "pull_requests")} == {
        "status": "uploaded",
        "repo_id": "org/demo",
        "branch": "v1",
        "pull_requests": [],
    }
    assert variants_of(hub.files("v1")) == as_published(python_kernel)
    assert "benchmarks/benchmark.py" in hub.files("v1")
    assert hub.files("main") == {".gitattributes": b"", "README.md": b"# org/demo\n"}

    hub.requests.clear()
    assert python_kernel.json("upload")["status"] == "no_changes"
    assert not any("/commit/" in url for _, url, _ in hub.requests)

    hub.publish("v1", {"notes.md": b"theirs", "build/torch-cpu-extra/x.py": b""})
    before = hub.files("v1")
    (python_kernel.path / "torch-ext/demo/old/notes.txt").unlink()
    changes = python_kernel.json("build-and-upload", "--backend=cpu", MIXED)["changes"][0]
    assert changes["deleted"] == ["build/torch-cpu/old/notes.txt"]
    assert {path.split("/")[-1] for path in changes["written"]} == {
        "_ops.py",
        "metadata.json",
        "kbuild-sbom.cdx.json",
        "provenance.intoto.json",
    }
    assert "PUT" not in methods(hub)
    assert set(before) - set(hub.files("v1")) == set(changes["deleted"])


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_new_version_sheds_what_it_inherits(python_kernel, hub, interrupted):
    python_kernel.kbuild("build-and-upload", "--branch=main")
    main = hub.files("main")
    python_kernel.edit("build.toml", "version = 1", "version = 2")
    if interrupted:
        hub.intercept = lambda request: Reply(400) if "commit" in request.path else request.route()
        python_kernel.fail("build-and-upload", "--backend=cpu")
        assert hub.files("v2") == main
        hub.intercept = lambda request: request.route()
        hub.publish("main", {"LICENSE": b""})
    python_kernel.kbuild("build-and-upload", "--backend=cpu")
    assert {path.split("/")[1] for path in variants_of(hub.files("v2"))} == {"torch-cpu"}
    assert variants_of(hub.files("main")) == variants_of(main)


def test_variants_that_main_also_has_are_kept(python_kernel, hub):
    python_kernel.kbuild("build-and-upload")
    python_kernel.kbuild("upload", "--branch=main")
    python_kernel.kbuild("build-and-upload", "--backend=cpu")
    assert variants_of(hub.files("v1")) == as_published(python_kernel)


def test_a_dry_run_changes_nothing(python_kernel, hub):
    python_kernel.kbuild("build")
    assert (
        "would write v1:build/torch-cpu/large.bin"
        in python_kernel.kbuild("upload", "--dry-run").stdout
    )
    assert hub.repositories == {}
    hub.publish("v1", {"build/torch-cpu/stale.txt": b""})
    result = python_kernel.json("upload", "--dry-run", env={"HF_TOKEN": ""})
    assert result["status"] == "dry_run"
    assert result["changes"][0]["deleted"] == ["build/torch-cpu/stale.txt"]
    assert list(variants_of(hub.files("v1"))) == ["build/torch-cpu/stale.txt"]


def test_pull_requests_need_no_write_access(python_kernel, hub):
    hub.publish("v1", {})
    python_kernel.write({f"torch-ext/demo/{number}.txt": "" for number in range(400)})
    result = python_kernel.json("build-and-upload", "--create-pr", env={"HF_TOKEN": READ_TOKEN})
    assert (result["status"], result["url"]) == ("pull_request_created", None)
    assert {entry["branch"]: entry["url"][-14:] for entry in result["pull_requests"]} == {
        "v1": "/discussions/1",
        "main": "/discussions/2",
    }
    assert any(url.endswith("/commit/refs%2Fpr%2F1") for _, url, _ in hub.requests)
    assert variants_of(hub.files("refs/pr/1")) == as_published(python_kernel)
    assert variants_of(hub.files("v1")) == {}


def proposed(project, *options, env=None):
    """The number of the pull request for v1, and whether it was open already."""
    result = project.json("build-and-upload", "--create-pr", *options, env=env)
    (entry,) = [entry for entry in result["pull_requests"] if entry["branch"] == "v1"]
    return int(entry["url"].split("/")[-1]), entry["updated"]


def test_an_earlier_pull_request_is_updated(python_kernel, hub):
    hub.publish("v1", {})
    python_kernel.write({"torch-ext/demo/stale.txt": ""})
    assert proposed(python_kernel) == (1, False)
    (python_kernel.path / "torch-ext/demo/stale.txt").unlink()
    python_kernel.edit("CARD.md", "#", "##")
    assert proposed(python_kernel) == (1, True)
    assert variants_of(hub.files("refs/pr/1")) == as_published(python_kernel)
    assert hub.files("refs/pr/2")["README.md"] == b"## org/demo\n"
    assert python_kernel.kbuild("upload", "--create-pr").stdout.count("request updated") == 2
    assert list(hub.repositories["kernel", "org/demo"].pull_requests) == [1, 2]


@pytest.mark.parametrize("reason", ["closed", "someone else's", "behind", "has other variants"])
def test_an_earlier_pull_request_is_left_alone(python_kernel, hub, reason):
    hub.publish("v1", {})
    proposed(python_kernel, env={"HF_TOKEN": READ_TOKEN} if reason == "someone else's" else {})
    before = hub.files("refs/pr/1")
    if reason == "closed":
        hub.repositories["kernel", "org/demo"].pull_requests[1]["status"] = "closed"
    if reason == "behind":
        hub.publish("v1", {})
    python_kernel.edit("torch-ext/demo/small.bin", "a", "c")
    options = ["--backend=cpu"] if reason == "has other variants" else []
    assert proposed(python_kernel, *options) == (3, False)
    assert hub.files("refs/pr/1") == before


def test_the_owner_s_default_visibility_holds(python_kernel, hub):
    hub.default_visibility = "private"
    python_kernel.kbuild("upload", "--check-access")
    assert hub.repositories["kernel", "org/demo"].private


def test_the_card_is_checked_before_any_variant_is_sent(python_kernel, hub):
    python_kernel.write({"CARD.md": "---\nlicense: mine\n---\n"})
    assert '"license" must be a known one' in python_kernel.fail("build-and-upload")
    assert "PUT" not in methods(hub) and list(hub.repositories["kernel", "org/demo"].refs) == [
        "main"
    ]
    python_kernel.write({"CARD.md": "---\ntags: []\n---\n"})
    assert '"tags" is empty' in python_kernel.kbuild("build-and-upload").stderr


def test_flags_choose_the_destination(python_kernel, hub):
    python_kernel.kbuild("build")
    flags = ["--repo-id=other", "--repo-type=model", "--branch=try/it", "--private", "--quiet"]
    result = python_kernel.kbuild("upload", *flags)
    assert "commit" not in result.stderr.replace("no commit", "")
    assert hub.repositories["model", "me/other"].private
    assert variants_of(hub.files("try/it", "me/other", "model")) == as_published(python_kernel)
    hub.publish("v1", {})
    assert "exists and is public" in python_kernel.fail("upload", "--private")
    for flag in ("--repo-id=a/../b", "--branch=a b", "--repo-type=space"):
        python_kernel.fail("upload", flag, status=2)


@pytest.mark.parametrize(
    ("token", "exists", "advice"),
    [
        ("", False, "no token for the Hub"),
        ("hf_expiredLongAgo", False, "HF_TOKEN is wrong or has expired"),
        (READ_TOKEN, True, "--create-pr"),
        (REPO_TOKEN, False, "approved the owner as a publisher"),
    ],
)
def test_access_is_checked_before_building(python_kernel, hub, token, exists, advice):
    if exists:
        hub.publish("v1", {})
    result = python_kernel.kbuild("build-and-upload", "--json", env={"HF_TOKEN": token}, status=1)
    assert advice in result.stderr
    assert "hf_" not in result.stderr + result.stdout
    assert not (python_kernel.path / "build").exists()


def test_the_token_is_found_where_the_real_client_finds_it(python_kernel, hub, tmp_path):
    hub.publish("v1", {})
    hub.intercept = lambda request: (
        Reply(body={"access_token": request.json()["subject_token"] + "-exchanged"})
        if request.path == "/oauth/token"
        else Reply(body={"value": request.query["audience"]})
        if request.path.startswith("/identity")
        else request.route()
    )
    for path in (".cache/huggingface/token", "xdg/huggingface/token", "hf/token", "own"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f" {path}\r\n")
    github = {
        "HF_OIDC_RESOURCE": "kernels/org/demo",
        "GITHUB_ACTIONS": "true",
        "ACTIONS_ID_TOKEN_REQUEST_URL": f"{hub.url}/identity?version=2",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "job",
    }
    env = {**hub.env, "HF_TOKEN": None, "HF_HOME": None, "XDG_CACHE_HOME": None}
    found = set()
    for more in (
        {"HOME": tmp_path},
        {"XDG_CACHE_HOME": tmp_path / "xdg"},
        {"HF_HOME": "~/hf"},
        {"HF_TOKEN_PATH": "${HOME}/own"},
        {"HUGGING_FACE_HUB_TOKEN": "older"},
        {"HF_TOKEN": "newer"},
        github,
        {"HF_OIDC_ID_TOKEN": "given"},
    ):
        env |= more
        expected = run_python("import huggingface_hub.utils as u; print(u.get_token())", env=env)
        python_kernel.fail("upload", "--check-access", env=env)
        assert hub.requests[-1][2]["Authorization"] == f"Bearer {expected.strip()}"
        found.add(expected)
    assert len(found) == 8
    assert python_kernel.json("upload", "--check-access", env={"HF_TOKEN": REPO_TOKEN})["ok"]


def test_the_token_goes_to_no_other_origin(python_kernel, hub):
    python_kernel.kbuild("build-and-upload")
    elsewhere = hub.storage.server.url

    def redirect(part):
        hub.intercept = lambda request: (
            Reply(307, headers={"Location": f"{elsewhere}/moved"})
            if part in request.path
            else request.route()
        )

    redirect("/refs")
    python_kernel.fail("upload")
    redirect("/create")
    assert "no data to another host" in python_kernel.fail("upload")
    abroad = [request for request in hub.requests if request[1].startswith(elsewhere + "/")]
    assert {method for method, _, _ in abroad} == {"PUT", "GET"}
    assert TOKEN not in str(abroad)


def test_tls_needs_a_trusted_certificate(python_kernel, hub, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-noenc", "-subj", "/CN=hub"]
    run(*request, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    hub.server.socket = context.wrap_socket(hub.server.socket, server_side=True)
    python_kernel.env["HF_ENDPOINT"] = hub.url = hub.url.replace("http:", "https:")
    assert "certificate" in python_kernel.fail("build-and-upload")
    assert hub.requests == []
    python_kernel.kbuild("build-and-upload", env={"CURL_CA_BUNDLE": certificate})
    assert variants_of(hub.files("v1")) == as_published(python_kernel)


def test_published_variants_that_stay_are_reported(compiled, hub):
    metadata = (compiled.path / "build" / CPU / "metadata.json").read_bytes()
    kept = ["torch-stable-abi210-cpu", "torch-stable-abi214-cpu", "torch-stable-abi210-cu130"]
    hub.publish("v1", {f"build/{name}-x86_64-linux/metadata.json": metadata for name in kept})
    hub.publish("v1", {"build/torch28-cxx11-cpu-x86_64-linux/metadata.json": b"{}"})
    warnings = compiled.kbuild("upload", "--repo-id=org/demo", MIXED).stderr.splitlines()
    (hiding,) = [line for line in warnings if "prefer it" in line]
    assert kept[0] in hiding
    (outdated,) = [line for line in warnings if "clients refuse it" in line]
    assert "torch28" in outdated


def test_the_published_api_is_guarded(python_kernel, hub):
    python_kernel.kbuild("build-and-upload")
    python_kernel.edit("torch-ext/demo/__init__.py", "factor=2", "factor=2, bias=0")
    before = hub.files("v1")
    assert "calls for version 2" in python_kernel.fail("build-and-upload", "--backend=cpu")
    assert hub.files("v1") == before
    api = python_kernel.json(
        "build-and-upload", "--backend=cpu", "--dry-run", "--allow-api-change", MIXED
    )["api"]
    assert api["left_behind"] == PYTHON_VARIANTS[1:]
    api = python_kernel.json("build-and-upload")["api"]
    assert (api["added"], api["needs_new_version"]) == (["scale has the new parameter bias"], False)


def test_a_2_gb_library_streams(compiled, hub):
    hub.storage.part_size = 16 << 20
    os.truncate(compiled.shared_object(CPU), 2 << 30)
    # A child's peak starts from its parent's, so the parent is a small one.
    code = """
        import resource, subprocess, sys
        subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    """
    argv = [KBUILD, "upload", compiled.path, "--repo-id=org/demo", "--allow-failing"]
    peak_kb = int(run_python(code, *argv, env=compiled.env))
    print(f"peak: {peak_kb} kB")
    assert peak_kb < 200_000
    tree = hub.repositories["kernel", "org/demo"].tree("v1")
    assert tree[f"build/{CPU}/{compiled.shared_object(CPU).name}"].size == 2 << 30
