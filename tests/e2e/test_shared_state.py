"""Which variables a library shares: with Torch, with its other modules, and with its program."""

import sys

import pytest
from extensions import for_python, part, write_extension
from harness import CPU, CUDA, PLAIN, ROCM7, kernel, run, run_python
from readers import dynamic_symbols

# Both functions keep their value in a static of an inline function, in one of Torch's headers.
READS_SETTINGS = """
#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDAFunctions.h>
extern "C" int NAME() {
  const int mode = static_cast<int>(c10::cuda::warning_state().get_sync_debug_mode());
  using c10::cuda::CUDACachingAllocator::CUDAAllocatorConfig;
  return mode * 100 + CUDAAllocatorConfig::pinned_num_register_threads();
}
"""
CHANGES_SETTINGS = """
import ctypes, sys, torch
torch._C._cuda_set_sync_debug_mode(2)
torch._C._accelerator_setAllocatorSettings("pinned_num_register_threads:8")
"""

# It has the namespace of Torch's code, as kernels that were copied from there do.
OWN_STATE = """
namespace at::native {
inline int& counter() { static int count; return count; }
}
int calls;
extern "C" int count() { return ++at::native::counter() * 10 + ++calls; }
"""

KINDS_OF_STATE = """
#include <string>
inline int& local() { static int value; return value; }
inline std::string& guarded() { static std::string text = "first"; return text; }
namespace at::native { inline int variable; }
using at::native::variable;
inline std::string made = "made";
inline thread_local int per_thread;
namespace torch::mine {
template <class T> struct Holder { static int member; };
template <class T> int Holder<T>::member;
}
using torch::mine::Holder;
inline int edition() { static const volatile int value = EDITION; return value; }
"""
WRITER = """
#include "state.h"
extern "C" void write_all() {
  local() = 1, variable = 2, per_thread = 3, Holder<char>::member = 4;
  guarded() = "six___", made = "seven__";
}
"""
READER = """
#include "state.h"
extern "C" int read_all() {
  const int digits[] = {edition(), local(), variable, per_thread, Holder<char>::member,
                        int(guarded().size()), int(made.size())};
  int result = 0;
  for (int digit : digits) result = result * 10 + digit;
  return result;
}
"""


def unique_symbols(library):
    return {s.name for s in dynamic_symbols(library) if s["st_info"]["bind"] == "STB_LOOS"}


def modules_of(project, row=CPU, folder="build"):
    return sorted((project.path / folder / for_python(row)).glob("demo/_*.so"))


def tool(layers, name):
    return layers["gcc-14"] / f"bin/x86_64-conda-linux-gnu-{name}"


def test_a_kernel_has_torch_s_state_and_two_builds_share_none_of_their_own(project):
    files = {
        "host.cpp": READS_SETTINGS.replace("NAME", "settings") + OWN_STATE,
        "torch-ext/demo/__init__.py": "# first",
    }
    project.torch(kernel("k", "cuda", ["host.cpp"]), files).build(CUDA, "--out", "../first")
    project.write({"torch-ext/demo/__init__.py": "# second"}).build(CUDA)
    (first,) = (project.path.parent / "first" / CUDA).glob("*.so")
    script = """
a, b = (ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in sys.argv[1:])
print(a.settings(), b.settings(), a.count(), a.count(), b.count())
"""
    output = run_python(CHANGES_SETTINGS + script, first, project.shared_object(CUDA))
    assert output.split() == ["208", "208", "11", "22", "11"]


def test_an_extension_sees_on_a_gpu_a_setting_that_torch_changed(project):
    if run_python("import torch; print(torch.cuda.is_available())").strip() != "True":
        pytest.skip("needs an NVIDIA GPU")
    write_gpu_extension(project)
    project.kbuild("build", "--for-python", sys.executable)
    (library,) = project.path.glob("build/*/demo/_*.so")
    assert run_python(ON_THE_GPU, library).split() == ["1", "208"]


def write_gpu_extension(project):
    source = READS_SETTINGS.replace("NAME", "settings") + (
        "__global__ void store(int* out, int value) { *out = value; }\n"
        'extern "C" void report(int* out, cudaStream_t s)'
        "{ store<<<1, 1, 0, s>>>(out, settings()); }"
    )
    write_extension(project, part("demo._a", "cuda", ["k.cu"]), {"k.cu": source})


ON_THE_GPU = """
import ctypes, sys, torch
report, out = ctypes.CDLL(sys.argv[1]).report, torch.zeros(2, dtype=torch.int32, device="cuda")
report(ctypes.c_void_p(out[0].data_ptr()), None)
torch.cuda.set_sync_debug_mode("error")
torch._C._accelerator_setAllocatorSettings("pinned_num_register_threads:8")
report(ctypes.c_void_p(out[1].data_ptr()), None)
torch.cuda.set_sync_debug_mode("default")
print(*out.tolist())
"""


def test_hip_modules_share_state_but_not_their_kernels(project):
    """No list has the symbols of ROCm's own Torch libraries, so the headers must tell."""
    source = """
        #include <c10/hip/HIPFunctions.h>
        inline int& mine() { static int value; return value; }
        template <int N> __device__ int on_device;
        template <int N> __global__ void fill(int* out) { *out = on_device<N>; }
        void launch(int* out, hipStream_t stream) {
          mine() = static_cast<int>(c10::cuda::warning_state().get_sync_debug_mode());
          fill<1><<<1, 1, 0, stream>>>(out);
        }
    """
    tables = [
        part(name, "rocm", ["k.hip"], rocm_archs=["gfx942"]) for name in ("demo._a", "demo._b")
    ]
    write_extension(project, "".join(tables), {"k.hip": source}).build(for_python(ROCM7))
    first, second = map(unique_symbols, modules_of(project, ROCM7))
    assert first == second
    names = {name.partition(".")[0] for name in first if not name.startswith("_ZGV")}
    assert names == {"_ZZ4minevE5value", "_ZZN3c104cuda13warning_stateEvE14warning_state_"}


@pytest.mark.parametrize("flags", [[], ["-flto"]])
def test_modules_share_inline_state_and_another_build_has_its_own(project, flags):
    tables = part("demo._a", "cpu", ["writer.cpp", "state.h"], cxx_flags=flags)
    tables += part("demo._b", "cpu", ["reader.cpp"], cxx_flags=flags)
    for edition in "12":
        header = KINDS_OF_STATE.replace("EDITION", edition)
        files = {"state.h": header, "writer.cpp": WRITER, "reader.cpp": READER}
        write_extension(project, tables, files).build(for_python(CPU), "--out", f"../{edition}")
    script = """
        import ctypes, sys, torch
        writer = ctypes.CDLL(sys.argv[1])
        writer.write_all()
        reader, _, later_reader = map(ctypes.CDLL, sys.argv[2:])
        print(reader.read_all(), later_reader.read_all())
    """
    modules = [*modules_of(project, folder="../1"), *modules_of(project, folder="../2")]
    assert run_python(script, *modules).split() == ["1123467", "2000054"]


@pytest.mark.parametrize("prebuilt", ["libwriter.so", "libwriter.a", "writer.o"])
def test_modules_share_inline_state_with_prebuilt_code(project, layers, prebuilt):
    tables = part("demo._a", "cpu", ["a.cpp"], libraries=[prebuilt])
    tables += part("demo._b", "cpu", ["reader.cpp", "state.h"], libraries=[prebuilt])
    files = {
        "state.h": KINDS_OF_STATE.replace("EDITION", "1"),
        "writer.cpp": WRITER,
        "reader.cpp": READER,
        "a.cpp": 'extern "C" { void write_all(); void start() { write_all(); } }',
    }
    write_extension(project, tables, files)
    in_project = {"cwd": project.path}
    run(tool(layers, "g++"), "-O2", "-fPIC", "-c", "writer.cpp", **in_project)
    run(tool(layers, "g++"), "-shared", "writer.o", "-o", "libwriter.so", **in_project)
    run("ar", "rcs", "libwriter.a", "writer.o", **in_project)
    project.build(for_python(CPU))
    script = """
        import ctypes, sys, torch
        a, b = map(ctypes.CDLL, sys.argv[1:])
        a.start()
        print(b.read_all())
    """
    assert run_python(script, *modules_of(project)).strip() == "1123467"


def test_a_program_and_a_library_agree_on_its_variables(project, layers):
    files = {
        "api.h": "extern int level, table[3], unused;\n"
        "#ifdef __cplusplus\ninline int& uses() { static int count; return count; }\n"
        'extern "C"\n#endif\nint advance(void);\n',
        "data.c": "int level = 1, table[3], unused, daylight = 5;\n",
        "code.cpp": '#include "api.h"\nextern "C" int daylight;\n'
        "inline int& secret() { static int count; return count; }\n"
        "int advance() { table[2] = level++;\n"
        "  return ++uses() * 100 + ++secret() * 10 + daylight; }\n",
        "main.c": '#include <stdio.h>\n#include "api.h"\nint main(void) {\n'
        '  level = 7; int got = advance(); printf("%d %d %d", got, level, table[2]);\n}\n',
        "main.cpp": '#include <cstdio>\n#include "api.h"\n'
        "inline int& secret() { static int count; return count; }\n"
        "int main() { uses() = secret() = 3;\n"
        '  int got = advance(); printf("%d %d", got, uses()); }\n',
    }
    project.library('src = ["api.h"]\n' + kernel("k", "cpu", ["data.c", "code.cpp"]), files)
    project.build(PLAIN)
    library = project.shared_object(PLAIN)
    for compiler, options, expected in [
        ("gcc", ["main.c"], "115 8 7"),
        ("gcc", ["main.c", "-fno-pie", "-no-pie"], "115 8 7"),
        ("gcc", ["main.c", "-fPIC"], "115 8 7"),
        ("g++", ["main.cpp"], "415 4"),
    ]:
        run(tool(layers, compiler), *options, library, "-o", "main", cwd=project.path)
        assert (
            run(project.path / "main", env={"LD_LIBRARY_PATH": library.parent}).stdout == expected
        )


def test_a_library_s_state_is_the_program_s_however_it_is_spelled(project, layers):
    files = {
        "api.h": """
            #define JOIN(a, b) a##b
            #define DEMO_BEGIN namespace demo { inline namespace JOIN(v, 2) {
            #define DEMO_INLINE inline
            inline int (*handler)() = nullptr;
            inline int rows = 0, columns = 0;
            DEMO_INLINE int by_macro;
            DEMO_BEGIN inline int& level() { static int value; return value; } } }
            extern "C" { extern int threshold; int answer(); }
        """,
        "defaults.c": "__attribute__((weak)) int threshold = 1;",
        "code.cpp": '#include "api.h"\nint answer() {\n'
        "  return !!handler + columns + by_macro + demo::level() + threshold; }",
        "tuned.c": "int threshold = 2;",
        "main.cpp": '#include <cstdio>\n#include "api.h"\nint main() {\n'
        "  handler = answer, columns = 10, by_macro = 100, demo::level() = 1000;\n"
        '  threshold *= 10000; printf("%d", answer()); }',
    }
    sources = ["defaults.c", "code.cpp", "tuned.c"]
    project.library('src = ["api.h"]\n' + kernel("k", "cpu", sources), files).build(PLAIN)
    library = project.shared_object(PLAIN)
    run(tool(layers, "g++"), "main.cpp", library, "-o", "main", cwd=project.path)
    assert run(project.path / "main", env={"LD_LIBRARY_PATH": library.parent}).stdout == "21111"
