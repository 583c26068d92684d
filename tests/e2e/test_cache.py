"""The cache saves compiles and never changes a result."""

import json
import signal

import pytest
from harness import CPU, CUDA, KBUILD, PLAIN, ROCM, gpu_source, kernel, returning, run, snapshot


def compiles_run(project, variant=PLAIN, *arguments):
    return project.build(variant, *arguments)["compiles"]["run"]


def test_an_edit_compiles_only_what_it_reaches(project):
    files = {"a.cpp": '#include "a.h"\n', "a.h": "", "b.cpp": ""}
    project.torch(kernel("k", "cpu", list(files)), files)
    assert compiles_run(project, CPU) == 3
    assert compiles_run(project, CPU) == 0
    ids = {project.metadata(CPU)["id"]}
    for name, expected in (("a.h", 1), ("torch-ext/demo/__init__.py", 0)):
        project.write({name: "\n"})
        assert compiles_run(project, CPU) == expected
        ids.add(project.metadata(CPU)["id"])
    assert len(ids) == 3
    project.commit()
    assert compiles_run(project, CPU) == 0
    assert compiles_run(project, CPU, "--no-cache") == 3


def test_a_kernel_source_can_use_the_ops_id(project):
    files = {
        "k.cpp": '#include "outer.h"\n',
        "outer.h": '#include "inner.h"\n',
        "inner.h": "#ifndef TORCH_EXTENSION_NAME\n#error missing\n#endif\n",
    }
    project.torch(kernel("k", "cpu", list(files)), files)
    assert compiles_run(project, CPU) == 2


@pytest.mark.parametrize(
    ("variant", "backend", "archs", "on_host", "on_one_gpu"),
    [
        (CUDA, "cuda", "8.0,9.0", "!defined(__CUDA_ARCH__)", "__CUDA_ARCH__ == 800"),
        (ROCM, "rocm", "gfx90a,gfx942", "!defined(__HIP_DEVICE_COMPILE__)", "defined(__gfx942__)"),
    ],
)
def test_a_header_that_only_one_pass_reads(project, variant, backend, archs, on_host, on_one_gpu):
    source = f'#if {on_host}\n#include "host.h"\n#elif {on_one_gpu}\n#include "one.h"\n#endif\n'
    files = {"k.cu": source + gpu_source(), "host.h": "", "one.h": "", "unused.h": ""}
    project.torch(kernel("k", backend, list(files)), files)
    assert compiles_run(project, variant, "--gpu-arch", archs) == 2
    for header, expected in (("host.h", 1), ("one.h", 1), ("unused.h", 0)):
        project.write({header: "// edited\n"})
        assert compiles_run(project, variant, "--gpu-arch", archs) == expected, header


def test_results_follow_flags_shadowing_headers_and_embedded_files(project):
    embed = 'asm(".section .rodata\\nbyte: .incbin \\"/project/src/data.bin\\"\\n.text");\n'
    embed += 'extern "C" __attribute__((visibility("hidden"))) const char byte;'
    files = {
        "k.cpp": returning("VALUE + EXTRA + byte - '0'", f"#include <value.h>\n{embed}"),
        "second/value.h": "#define VALUE 100\n",
        "data.bin": "1",
    }
    sources = ["*.cpp", "*.bin", "*/value.h"]
    table = kernel("k", "cpu", sources, include=["first", "second"], cxx_flags=["-DEXTRA=10"])
    project.library(table, files).build(PLAIN)
    assert project.answer() == 111
    for change, expected in (
        (lambda: project.edit("build.toml", "EXTRA=10", "EXTRA=20"), 121),
        (lambda: project.write({"first/value.h": "#define VALUE 200\n"}), 221),
        (lambda: project.write({"data.bin": "2"}), 222),
    ):
        change()
        project.build(PLAIN)
        assert project.answer() == expected


def test_a_new_file_compiles_only_what_can_ask_for_it(project):
    probe = '#if __has_include("extra.h")\n#define EXTRA 10\n#else\n#define EXTRA 0\n#endif\n'
    files = {
        "a/k.cpp": returning("EXTRA + TUNED", f'{probe}#include <cstddef>\n#include "own.h"'),
        "a/own.h": "#ifndef TUNED\n#define TUNED 0\n#endif\n",
        "b/other.c": "",
    }
    table = kernel("k", "cpu", ["[abi]*/**/*.[ch]*"], include=["inc"])
    project.library(table, {**files, "inc/unused.h": ""}).build(PLAIN)
    # Only the toolchain's own headers name this one.
    indirect = "#define TUNED 1\n#include_next <bits/os_defines.h>\n"
    for new, compiles, answer in (
        ({"inc/unrelated.h": "", "b/own.h": "#error"}, 0, 0),
        ({"b/new.c": ""}, 1, 0),
        ({"inc/extra.h": ""}, 1, 10),
        ({"inc/bits/os_defines.h": indirect}, 3, 11),
    ):
        assert compiles_run(project.write(new)) == compiles, new
        assert project.answer() == answer
    assert "identical" in project.kbuild("verify").stdout


def test_a_computed_include_sees_every_file(project):
    source = "#define S(x) #x\n#define NAME(n) S(value_##n.h)\n#include NAME(7)"
    files = {"k.cpp": returning("VALUE", source), "late/value_7.h": "#define VALUE 1\n"}
    project.library(kernel("k", "cpu", ["k.cpp", "**/*.h"], include=["late"]), files).build(PLAIN)
    project.write({"value_7.h": "#define VALUE 2\n"}).build(PLAIN)
    assert project.answer() == 2


def test_a_hit_prints_what_the_compile_did_here_and_on_another_machine(make_project, tmp_path):
    table = kernel("k", "cuda", ["k.cu", "w.cpp"], cuda_flags=["-Xptxas=-v"], cxx_flags=["-Wall"])
    files = {"k.cu": gpu_source(), "w.cpp": "void w() { int unused; }\n"}
    first, second = (make_project(tmp_path / name).library(table, files) for name in "ab")
    second.edit("k.cu", "<<<1,", "<<<2,")
    build = ("build", "--variant=library-cu130-*", "--gpu-arch=9.0", "--json")
    for project, compiles, ptxas in ((first, 2, 1), (first, 0, 0), (second, 1, 0)):
        result = project.kbuild(*build, "--remote-cache", tmp_path / "shared")
        assert result.stderr.count("registers") == result.stderr.count("unused variable") == 1
        counts = json.loads(result.stdout)
        assert counts["compiles"]["run"] == compiles
        assert counts["steps"].get("ptxas", {"run": 0})["run"] == ptxas


@pytest.mark.needs_namespaces
def test_without_inotify_it_says_so_and_follows_the_includes(project):
    files = {"k.cpp": returning("VALUE", '#include "k.h"'), "k.h": "#define VALUE 1", "u.h": ""}
    project.library(kernel("k", "cpu", list(files)), files)
    limit = 'echo 0 > /proc/sys/user/max_inotify_instances && exec "$@"'
    build = ("unshare", "-r", "sh", "-c", limit, "-", KBUILD, "build", "--variant", PLAIN)

    def messages():
        return run(*build, env=project.env, cwd=project.path).stderr

    assert messages().count("warning: inotify") == 1
    project.write({"u.h": "\n"})
    assert "0 compiles run" in messages()
    project.write({"k.h": "#define VALUE 2"})
    assert "1 compile run" in messages() and project.answer() == 2


@pytest.mark.parametrize("kind", ["blobs", "reads", "results"])
def test_a_damaged_entry_is_a_counted_miss(project, kind):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(7)}).build(PLAIN)
    tree = snapshot(project.path / "build")
    for path in (project.env["KBUILD_HOME"] / "cache/v1" / kind).rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:-2])
    result = project.build(PLAIN)
    assert result["compiles"]["run"] == 1 and result["cache"]["damaged"] == 3
    assert snapshot(project.path / "build") == tree
    assert project.build(PLAIN)["cache"]["damaged"] == 0


def test_the_cache_can_live_elsewhere(project, tmp_path):
    project.env["KBUILD_CACHE_DIR"] = tmp_path / "elsewhere"
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(7)})
    assert [compiles_run(project), compiles_run(project)] == [1, 0]
    assert not (project.env["KBUILD_HOME"] / "cache").exists()


@pytest.mark.usefixtures("runner")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_resumes(project, stop):
    endless = "constexpr int spin() { for (long i = 0; i >= 0; ++i) {} return 0; }\n"
    endless += "constexpr int never = spin();\n"
    limits = ["-fconstexpr-loop-limit=2000000000", "-fconstexpr-ops-limit=4000000000"]
    project.library(
        kernel("k", "cpu", ["a.cpp", "b.cpp"], cxx_flags=limits),
        {"a.cpp": returning(7), "b.cpp": endless},
    )
    with project.start("build", "--variant", PLAIN, "-j1") as build:
        assert any("] compile a.cpp" in line for line in build.stderr)
        build.send_signal(stop)
        assert build.wait() == (130 if stop == signal.SIGINT else -stop)
    assert not (project.path / "build").exists()

    project.write({"b.cpp": ""})
    assert project.build(PLAIN)["compiles"] == {"run": 1, "cached": 1}
    assert list((project.env["KBUILD_HOME"] / "v1/tmp").iterdir()) == []
