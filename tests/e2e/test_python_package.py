"""kbuild.load and kbuild.load_inline. Each script is one process, since Torch is slow to import."""

import os
import pty
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

from extensions import MODULE, answering, write_extension
from harness import WITH_PACKAGE, Gate, environment_with, gpu_source, kernel, returning, run

PRELUDE = f"""
import ctypes, inspect, json, os, pathlib, shutil, signal, sys
import kbuild, pytest, torch

MODULE = {MODULE!r}

def light(source, name="light", **more):
    return kbuild.load_inline(name, [MODULE, source], no_implicit_headers=True, **more)

def edit(path, old, new):
    text = pathlib.Path(path).read_text()
    assert old in text
    pathlib.Path(path).write_text(text.replace(old, new))

def line_with(word):
    lines = pathlib.Path(__file__).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if word in line)
"""


def script(project, code):
    project.write({"script.py": PRELUDE + textwrap.dedent(code)})
    return [sys.executable, project.path / "script.py"]


def options_of(project, env=None):
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    return {"env": {**project.env, **WITH_PACKAGE, **no_gpu, **(env or {})}, "cwd": project.path}


def run_script(project, code, env=None):
    return run(*script(project, code), **options_of(project, env))


def start_script(project, code, env=None, **pipes):
    options = options_of(project, env)
    options["env"] = environment_with(options["env"])
    return subprocess.Popen(script(project, code), **options, **pipes)


def test_a_script_for_torch_s_function_runs_and_takes_edits(project):
    code = '''
        from torch.utils import cpp_extension
        theirs = inspect.signature(cpp_extension.load_inline).parameters
        ours = inspect.signature(kbuild.load_inline).parameters
        assert [(x.name, x.default) for x in theirs.values()] == [
            (x.name, x.default) for x in ours.values() if x.kind != x.KEYWORD_ONLY
        ]

        cuda = """
        #include <cub/util_device.cuh>
        __global__ void twice_kernel(float* x) { x[threadIdx.x] *= 2; }
        torch::Tensor twice(torch::Tensor x) {
          if (!x.is_cuda()) return x * 2;
          twice_kernel<<<1, x.numel()>>>(x.data_ptr<float>());
          return x;
        }
        """
        def load(source):
            return kbuild.load_inline(
                "twice", "torch::Tensor twice(torch::Tensor x);", source, verbose=True,
                functions={"twice": 'Doubles "x".'}, extra_cuda_cflags=["-O2 -arch sm_90"],
                options="--explain",
            )
        first = load(cuda)
        assert first.twice(torch.ones(1)).item() == 2 and 'Doubles "x".' in first.twice.__doc__
        assert first.__name__ == "twice" and load(cuda) is first
        print("A kernel edit", file=sys.stderr)
        assert load(cuda.replace("*= 2", "*= 3")).__file__ != first.__file__
        print("A host edit", file=sys.stderr)
        assert load(cuda.replace("x * 2", "x * 5")).twice(torch.ones(1)).item() == 5
        assert first.twice(torch.ones(1)).item() == 2

        print("A typo", file=sys.stderr)
        with pytest.raises(kbuild.CompileError, match="misspelled") as raised:
            load(cuda.replace("*= 2", "*= misspelled"))
        assert (raised.value.filename, raised.value.lineno) == ("<cuda_sources[0]>", 3)
    '''
    printed = run_script(project, code).stderr
    assert "it keeps its host code" in printed.split("A kernel edit")[1].split("A host edit")[0]
    assert "as for a release" not in printed.split("A typo")[0]


def test_an_error_names_the_author_s_line(project):
    project.write({"inc/bad.h": "\n\nint broken = no_such_name;\n"})
    code = '''
        start = "// Joined to what follows.\\n"
        source = """
        int answer() {
          return first_typo;
        }
        """
        with pytest.raises(kbuild.CompileError) as raised:
            light(start + source)
        assert (raised.value.filename, raised.value.lineno) == (__file__, line_with("first_typo"))
        assert str(raised.value).startswith(f"{__file__}:{raised.value.lineno}: return first_typo;")

        gpu = """
        #include <array>
        __global__ void k() {}
        std::array<void, 2> through_a_template;
        """
        with pytest.raises(kbuild.CompileError) as raised:
            light("", cuda_sources=["", gpu], gpu_arch="sm_90")
        assert raised.value.lineno == line_with("through_a_template"), raised.value

        with pytest.raises(kbuild.CompileError, match="hint: .*extra_include_paths"):
            light('#include "bad.h"')
        with pytest.raises(kbuild.BuildError, match="nothing .* defines answer"):
            light("")
        with pytest.raises(RuntimeError) as raised:
            light('#include "bad.h"', extra_include_paths=["inc"])
        assert (raised.value.filename, raised.value.lineno) == (os.path.abspath("inc/bad.h"), 3)
    '''
    run_script(project, code)


def test_arguments_are_honoured_or_named(project):
    project.library(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": 'extern "C" int lent() { return 9; }'})
    project.kbuild("build", "--backend=cpu", "--out=lib")
    # A library of the user's machine need not suit any other.
    run("patchelf", "--add-needed", "libzstd.so.1", *project.path.glob("lib/*/*.so"))
    project.write({"a b/inc/x.h": '#include "../deep.h"\n', "a b/deep.h": "#define DEEP 1\n"})
    project.write({f"i{number}/n.h": f"#define N {number}\n" for number in (1, 2)})
    project.write({"forced.h": "#define FORCED 10\n", "kept/beside.h": "#define BESIDE 100\n"})
    code = """
        source = '''
        #include <x.h>
        #include "beside.h"
        #ifdef NDEBUG
        #error Torch keeps assertions
        #endif
        extern "C" int lent();
        int answer() { return DEEP + FORCED + BESIDE + sizeof(WORDS) * 1000 + lent() * 10000; }
        '''
        def load():
            return light(
                source, build_directory="kept", extra_include_paths=["a b/inc", "/usr/include"],
                extra_cflags=["-include forced.h", '''-DWORDS='"a b"' '''], use_pch=True,
                extra_ldflags=["-Llib/library-cpu-x86_64-linux", "-ldemo_cpu", "-lm", "-lcublas"],
            )
        assert load().answer == 94111
        edit("a b/deep.h", "1", "2")
        assert load().answer == 94112
        assert {"main.cpp", "light.so"} <= set(os.listdir("kept"))
        with open("lib/library-cpu-x86_64-linux/libdemo_cpu.so", "ab") as library:
            library.write(b"another build")
        with pytest.raises(kbuild.BuildError, match="already has another libdemo_cpu.so"):
            load()

        numbered = "#include <n.h>\\nint answer() { return N; }"
        assert light(numbered, extra_cflags="-isystem i1 -Ii2").answer == 2
        gpu = "#include <n.h>\\nint answer() { return N; }"
        flags = {"extra_cflags": "-Ii1", "extra_cuda_cflags": "-Ii2 -arch=sm_90"}
        assert light("", cuda_sources=gpu, **flags).answer == 2
        os.symlink("../a b/inc", "i1/linked")
        with pytest.raises(ValueError, match=r"^extra_include_paths: .*behind a link"):
            light("#include <linked/x.h>", extra_include_paths=["i1"])

        for arguments in (
            {"sycl_sources": "int f();"},
            {"with_sycl": True},
            {"functions": 3},
            {"name": "no-name"},
            {"extra_cflags": ["-march=native"]},
            {"extra_cflags": ["-D'"]},
            {"extra_ldflags": ["-lnowhere"]},
            {"with_cuda": False, "cuda_sources": " "},
            {"extra_cuda_cflags": ["-ccbin", "g++"], "cuda_sources": " "},
            {"extra_cuda_cflags": ["-arch=all"], "cuda_sources": " "},
            {"gpu_arch": "gfx942", "cuda_sources": " "},
        ):
            with pytest.raises(ValueError, match=f"^{next(iter(arguments))}"):
                light("", **arguments)
        with pytest.raises(ValueError, match="(?s)no GPU.*TORCH_CUDA_ARCH_LIST"):
            light("", cuda_sources=" ")
        with pytest.raises(ValueError, match="--no-such-option"):
            light("", options=["--no-such-option"])

        one = "int answer() { return 1; }"
        os.environ["TORCH_CUDA_ARCH_LIST"] = "8.0"
        print(light(one, cuda_sources="__global__ void k() {}", build_directory="listed").answer)
        light(one, cuda_sources="__global__ void k() {}", build_directory="flagged",
              options="--lineinfo",
              extra_cuda_cflags=["-gencode", "arch=compute_90a,code=[sm_90a,compute_90a]"])
    """
    result = run_script(project, code)
    assert result.stdout == "1\n"
    assert f"--source-folders {project.path}/flagged\n" in result.stderr
    for folder, archs in {"listed": {"sm_80"}, "flagged": {"sm_90a"}}.items():
        (library,) = project.json("inspect", folder)["libraries"]
        assert {code["arch"] for code in library["code"]} == archs
        assert any(code["ptx"] for code in library["code"]) == (folder == "flagged")


def test_a_fixed_torch_library_loads_once(project):
    code = """
        source = '''
        #include <torch/library.h>
        TORCH_LIBRARY(TORCH_EXTENSION_NAME, m) {
          m.def("one() -> int", []() -> int64_t { return 1; });
        }
        '''
        def load(source, name="fixed"):
            return kbuild.load_inline(
                name, source, is_python_module=False, no_implicit_headers=True
            )
        assert load(source) == load(source) and os.path.isfile(load(source))
        with pytest.raises(kbuild.BuildError, match="already has the TORCH_LIBRARY 'fixed'"):
            load(source.replace("return 1", "return 2"))
        fragment = source.replace("(TORCH_EXTENSION_NAME", "_FRAGMENT(fixed")
        with pytest.raises(kbuild.BuildError, match="already has the TORCH_LIBRARY 'fixed'"):
            load(fragment, "renamed")
        assert torch.ops.fixed.one() == 1
    """
    run_script(project, code)


def test_load_returns_the_new_code_of_a_kernel_and_of_an_extension(make_project, tmp_path):
    project = make_project(tmp_path)
    package = (
        "from . import _ops\nfrom .words import word\nlibrary = getattr(_ops, _ops._NAMESPACE)"
    )
    files = {"torch-ext/demo/__init__.py": package, "torch-ext/demo/words.py": "word = 'old'"}
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": returning(1), **files})
    package = {"src/demo/__init__.py": "from demo._C import answer\nword = 'old'"}
    write_extension(make_project(tmp_path, "extension"), answering("demo._C", "cpu", 1), package)
    code = """
        def state(kernel):
            return ctypes.CDLL(kernel.library.__file__).answer(), kernel.word
        first = kbuild.load()
        assert state(first) == (1, "old") and kbuild.load(pathlib.Path(".")) is first
        assert "_dev" in first.__name__ and "_dev" not in kbuild.load(dev=False).__name__
        edit("k.cpp", "1", "2")
        edit("torch-ext/demo/words.py", "old", "new")
        assert (state(kbuild.load(".")), state(first)) == ((2, "new"), (1, "old"))
        kbuild.load(dev=False, options="--unique-id=x")
        edit("k.cpp", "2", "3")
        with pytest.raises(kbuild.BuildError, match="another build with the ops id"):
            kbuild.load(dev=False, options="--unique-id=x")
        edit("k.cpp", "3", "typo")
        with pytest.raises(kbuild.CompileError) as raised:
            kbuild.load(".")
        assert (raised.value.filename, raised.value.lineno) == (os.path.abspath("k.cpp"), 2)
        edit("build.toml", "edition", "edtion")
        with pytest.raises(kbuild.BuildError) as raised:
            kbuild.load(".")
        assert raised.value.filename == os.path.abspath("build.toml")

        first = kbuild.load("../extension")
        assert (first.answer, first.word) == (1, "old") and kbuild.load("../extension") is first
        edit("../extension/src/demo/__init__.py", "old", "new")
        second = kbuild.load("../extension")
        assert second.word == "new" and second._C is first._C
        edit("../extension/build.toml", "ANSWER=1", "ANSWER=2")
        assert kbuild.load("../extension").answer == __import__("demo._C")._C.answer == 2
        shutil.copytree("../extension", "../copy")
        edit("../copy/build.toml", "ANSWER=2", "ANSWER=3")
        assert [kbuild.load(f"../{x}").answer for x in ("copy", "extension", "copy")] == [3, 2, 3]
        print(first.__file__)
    """
    result = run_script(project, code)
    assert not Path(result.stdout.strip()).exists()
    assert not (project.path / "build").exists()


def test_a_named_gpu_chooses_the_variant_where_there_is_none(project):
    tables = kernel("c", "cpu", ["k.cpp"]) + kernel(
        "g", "cuda", ["k.cu"], cuda_capabilities=["7.5", "8.0"]
    )
    project.torch(tables, {"k.cpp": "", "k.cu": gpu_source()})
    code = """
        assert "_cpu_" in kbuild.load().__name__
        os.environ["TORCH_CUDA_ARCH_LIST"] = "8.6"
        metadata = pathlib.Path(kbuild.load().__file__).with_name("metadata.json").read_text()
        assert json.loads(metadata)["backend"] == {"type": "cuda", "archs": ["8.0"]}
        assert "_cpu_" in kbuild.load(options="--backend=cpu").__name__
    """
    assert "warning" not in run_script(project, code).stderr


def test_ranks_build_once(project, tmp_path):
    gate = Gate(tmp_path, "main.cpp")
    code = """
        import multiprocessing
        def rank():
            assert light("int answer() { return 7; }", verbose=True).answer == 7
        ranks = [multiprocessing.get_context("fork").Process(target=rank) for _ in range(3)]
        for one in ranks:
            one.start()
        for one in ranks:
            one.join()
        assert [one.exitcode for one in ranks] == [0, 0, 0]
    """
    printed = read_terminal(
        project, code, gate, "waiting for another process", lambda _: gate.open()
    )
    assert printed.count("1 compile run") == 1


def test_a_new_process_finds_an_equal_call_and_no_other(project):
    code = """
        for flags in sys.argv[1:]:
            print(light("int answer() { return N; }", extra_cflags=flags, verbose=True).answer)
    """
    run(*script(project, code), "-DN=1", **options_of(project))
    again = run(*script(project, code), "-DN=1", "-DN=2", **options_of(project))
    assert again.stdout.split() == ["1", "2"]
    assert again.stderr.count("nothing has changed") == 1


def read_terminal(project, code, gate, awaited, then):
    """Runs the script on a terminal, and calls `then` once the gate is reached and that shows."""
    reader, terminal = pty.openpty()
    printed, has_acted = "", False
    with start_script(project, code, gate.env, stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(reader, 4096):
                printed += chunk.decode()
                if awaited in printed and gate.reached.exists() and not has_acted:
                    has_acted = True
                    then(process)
                # The status changes every second, so a fault ends here and does not hang.
                if len(printed) > 20_000:
                    process.send_signal(signal.SIGINT)
                    gate.open()
    os.close(reader)
    assert (process.returncode, has_acted) == (0, True), printed
    return printed


def test_progress_shows_and_ctrl_c_stops_the_build(project, tmp_path):
    gate = Gate(tmp_path, "main.cpp")
    code = f"""
        # Python ignores Ctrl-C if the tests were started in the background.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            light("int answer() {{ return 7; }}")
        assert not os.path.exists("/proc/" + open({str(gate.reached)!r}).read().strip())
        open({str(gate.opened)!r}, "w").close()
        assert light("int answer() {{ return 7; }}").answer == 7
    """
    printed = read_terminal(
        project, code, gate, "compile main.cpp", lambda job: job.send_signal(signal.SIGINT)
    )
    assert "\rkbuild, " in printed and "\n" not in printed
    assert not list((tmp_path / "home/v1/tmp").iterdir())
