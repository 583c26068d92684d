"""Header libraries, from archives on a loopback server, from git and from the catalog."""

import gzip
import hashlib
import io
import json
import struct
import tarfile
import zipfile

import pytest
from harness import CUDA, OLD_CUDA, PLAIN, ROCM, Project, gpu_source, kernel, returning
from sboms import Sbom

HEADER = b"#define VALUE 42\n"


def tar_of(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
            else:
                entry.type, entry.linkname = tarfile.SYMTYPE, str(content)
                archive.addfile(entry)
    return stream.getvalue()


def zip_of(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def rpm_of(members):
    """A lead, two empty headers, and the files as a compressed cpio archive."""
    cpio = b""
    entries = [(f"./{name}", content) for name, content in members.items()] + [("TRAILER!!!", b"")]
    for inode, (name, content) in enumerate(entries, 1):
        fields = [inode, 0o100644, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0]
        for part in (f"070701{''.join(f'{n:08x}' for n in fields)}{name}\0".encode(), content):
            cpio += part + bytes(-len(part) % 4)
    lead = struct.pack(">IBBHH66sHH16x", 0xEDABEEDB, 3, 0, 0, 1, b"demo", 1, 5)
    return lead + struct.pack(">IIII", 0x8EADE801, 0, 0, 0) * 2 + gzip.compress(cpio)


@pytest.fixture
def user(project):
    source = returning("VALUE", "#include <lib/value.h>")
    return project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": source})


def depend_on(project, **keys):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    project.write({"kbuild.toml": f"[dependency.lib]\n{lines}"})


def serve(project, server, archive, **keys):
    (server.folder / "lib").write_bytes(archive)
    pin = {"url": f"{server.url}/lib", "sha256": hashlib.sha256(archive).hexdigest()}
    depend_on(project, **{**pin, "include": ["lib-1.0"], **keys})


@pytest.mark.parametrize("pack", [tar_of, zip_of, rpm_of])
def test_an_archive_is_fetched_once(user, server, pack):
    serve(user, server, pack({"lib-1.0/lib/value.h": HEADER}))
    user.build(PLAIN)
    assert user.answer() == 42
    user.build(PLAIN, "--offline")
    assert server.requests == ["/lib"]


def test_the_projects_own_header_comes_before_a_librarys(user, server):
    serve(user, server, tar_of({"lib-1.0/lib/value.h": HEADER}))
    user.edit("build.toml", '["k.cpp"]', '["k.cpp", "inc/**"]\ninclude = ["inc"]')
    user.write({"inc/lib/value.h": "#define VALUE 7\n"}).build(PLAIN)
    assert user.answer() == 7


def test_a_wrong_hash_or_folder_is_refused(user, server):
    archive = tar_of({"lib-1.0/lib/value.h": HEADER})
    serve(user, server, archive, sha256="1" * 64)
    assert "does not have its pinned SHA-256" in user.fail("build", "--variant", PLAIN)
    serve(user, server, archive, include=["include"])
    assert "has no folder 'include'" in user.fail("build", "--variant", PLAIN)


def test_an_archive_cannot_write_outside_its_layer(user, server, tmp_path):
    for members in (
        {"lib-1.0/../../../../../../../escaped": b""},
        {f"{tmp_path}/escaped": b""},
        {"lib-1.0/link": tmp_path, "lib-1.0/link/escaped": b""},
    ):
        serve(user, server, tar_of(members))
        assert "lib.archive" in user.fail("build", "--variant", PLAIN)
        assert not list(tmp_path.rglob("escaped"))


# The header is reached through a chain of links, one of them to a folder, with ".." after it.
LINKED = {"config/real/value.h": HEADER, "config/deep/keep": b"", "unused/big": b""}
LINKS = {
    "top": "src",
    "src/include/lib": "../../more",
    "more/value.h": "../down/../real/value.h",
    "down": "config/deep",
}


@pytest.mark.parametrize("source", ["archive", "git"])
def test_what_links_lead_to_is_kept(user, server, git_server, source):
    if source == "archive":
        serve(user, server, tar_of({**LINKED, **LINKS}), include=["top/include"])
    else:
        library, url = git_server
        library.write({name: text.decode() for name, text in LINKED.items()})
        for name, target in LINKS.items():
            (library.path / name).parent.mkdir(parents=True, exist_ok=True)
            (library.path / name).symlink_to(target)
        depend_on(user, git=url, commit=library.commit(), include=["top/include"])
    user.build(PLAIN)
    assert user.answer() == 42
    assert not list(user.env["KBUILD_HOME"].glob("v1/layers/*/root/unused"))


def test_a_hard_link_to_another_folder(user, server, tmp_path):
    library = Project(tmp_path / "lib", {}).write({"a/value.h": HEADER.decode(), "b/lib/x": ""})
    (library.path / "b/lib/value.h").hardlink_to(library.path / "a/value.h")
    with tarfile.open(tmp_path / "lib.tar", "w") as archive:
        archive.add(library.path, ".")
    serve(user, server, (tmp_path / "lib.tar").read_bytes(), include=["b"])
    user.build(PLAIN)
    assert user.answer() == 42


def test_no_lfs_pointer_is_embedded_in_place_of_its_file(user, git_server):
    library, url = git_server
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{64 * '0'}\nsize 9\n"
    files = {"include/lib/value.h": HEADER.decode(), "include/table.bin": pointer}
    depend_on(user, git=url, commit=library.write(files).commit())
    assert "in Git LFS: include/table.bin" in user.kbuild("build", "--variant", PLAIN).stderr
    user.write({"k.cpp": 'asm(".incbin \\"/opt/kbuild/libraries/lib/include/table.bin\\"");'})
    assert "not found" in user.fail("build", "--variant", PLAIN)


def test_a_git_commit_through_the_users_url_rewrites(user, server, tmp_path):
    library = Project(tmp_path / "clones/lib", {})
    pinned = library.write({"include/lib/value.h": HEADER.decode()}).commit()
    library.write({"include/lib/value.h": "#error a later commit\n"}).commit()
    rewrite = f'[url "file://{tmp_path}/clones/"]\ninsteadOf = {server.url}/\n'
    (tmp_path / ".gitconfig").write_text(rewrite)

    depend_on(user, git=f"{server.url}/lib.git", commit=pinned)
    user.build(PLAIN, env={"HOME": tmp_path})
    assert user.answer() == 42
    depend_on(user, git=f"{server.url}/lib.git", commit="1" * 40)
    assert "has no commit 111" in user.fail("build", "--variant", PLAIN, env={"HOME": tmp_path})
    assert server.requests == []


def test_a_git_commit_over_the_network(user, git_server):
    library, url = git_server
    pinned = library.write({"include/lib/value.h": HEADER.decode()}).commit()
    library.write({"include/lib/value.h": "#error a later commit\n"}).commit()
    depend_on(user, git=url, commit=pinned)
    user.build(PLAIN)
    assert user.answer() == 42


def test_cutlass_at_its_exact_version_and_the_cuda_libraries(project):
    source = """
        #include <cublas_v2.h>
        #include <curand.h>
        #include <nvrtc.h>
        #include <cutlass/version.h>
        #include <cutlass/util/command_line.h>
        static_assert(CUTLASS_MAJOR == 3 && CUTLASS_MINOR == 5 && CUTLASS_PATCH == 1);
    """
    table = kernel("k", "cuda", ["k.cpp"], depends=["cutlass_3_5"])
    project.torch(table, {"k.cpp": source}).build(CUDA)
    assert "cutlass-3.5" in json.loads((project.path / "kbuild.lock").read_text())["layers"]


def test_cub_and_thrust_become_their_rocm_counterparts(project):
    source = """
        #include <cub/block/block_reduce.cuh>
        #include <thrust/pair.h>
        __global__ void sum(float* x) {
          __shared__ cub::BlockReduce<float, 64>::TempStorage storage;
          const float total = cub::BlockReduce<float, 64>(storage).Sum(x[threadIdx.x]);
          x[0] = thrust::make_pair(total, 0).first;
        }
    """
    project.torch(kernel("k", "rocm", ["k.cu"], rocm_archs=["gfx942"]), {"k.cu": source}).build(
        ROCM
    )
    assert project.metadata(ROCM)["backend"]["archs"] == ["gfx942"]


def test_rocwmma_comes_on_demand_and_brings_the_standard_headers(project, server):
    project.torch(kernel("k", "rocm", ["k.hip"], rocm_archs=["gfx942"]), {"k.hip": ""})
    project.kbuild("lock", "--variant", ROCM)
    project.write({"k.hip": "#include <rocwmma/rocwmma.hpp>\nstd::function<void()> callback;\n"})
    assert project.json("lock", "--variant", ROCM)["added"] == ["rocwmma-1.6"]

    project.pin_to_archive(server, "rocwmma-1.6", {"library/include/rocwmma/rocwmma.hpp": ""})
    project.build(ROCM)


def test_a_newer_ptxas_for_an_older_toolkit(project):
    project.torch(kernel("k", "cuda", ["k.cu"], cuda_capabilities=["9.0"]), {"k.cu": gpu_source()})
    project.build(OLD_CUDA)
    project.write({"kbuild.toml": '[ptxas]\ncu126 = "cu128"\n'})
    assert project.build(OLD_CUDA)["compiles"]["cached"] == 0
    versions = project.kbuild(
        "shell", "--variant", OLD_CUDA, "--", "bash", "-c", "nvcc -V; ptxas -V"
    )
    assert "V12.6" in versions.stdout and "V12.8" in versions.stdout
    sbom = Sbom.of(project, OLD_CUDA)
    assert sbom.named("cuda-cudart-dev", "headers")["version"].startswith("12.6")
    tools = [x["version"] for x in sbom.having("toolchain") if x["name"] == "cuda-nvcc-tools"]
    assert sorted(version[:4] for version in tools) == ["12.6", "12.8"]
