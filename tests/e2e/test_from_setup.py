"""kbuild init --from setup.py, and the way from a pybind11 binding to the Hub."""

import pytest
import tomllib
from extensions import MODULE, SETUP, for_python, run_in_variant
from harness import CPU, kernel, run_python, snapshot

COMPUTED = """
import glob, os, subprocess, torch
from pathlib import Path
from packaging.version import Version
from setuptools import find_packages
from torch.utils.cpp_extension import CUDA_HOME

here = Path(__file__).resolve().parent
nvcc = ["-O3", "--use_fast_math", "-DWITH_CUDA=CUDA", f"-I{here}/third party", "--threads", "4"]
if not torch.version.hip:
    words = subprocess.check_output([f"{CUDA_HOME}/bin/nvcc", "-V"], text=True).split()
    nvcc += ["-gencode", "arch=compute_80,code=sm_80"]
    if Version(words[words.index("release") + 1].rstrip(",")) >= Version("12.8"):
        nvcc += ["-gencode=arch=compute_120,code=[sm_120,compute_120]"]
        nvcc += ["-gencode", "arch=compute_100f,code=sm_100"]
assert torch.__version__ >= "2.9"
from pkg_resources import DistributionNotFound, get_distribution
assert torch.__version__.startswith(get_distribution("torch").version)
setup(
    package_dir={"": "python"},
    packages=find_packages("python"),
    package_data={"demo": ["data/*.json"]},
    ext_modules=[CUDAExtension(
        "demo._C", glob.glob("csrc/*.c*"), libraries=["cublas", "cuda", "pthread"],
        define_macros=[("LEVEL", os.getenv("DEMO_LEVEL", "1"))],
        extra_compile_args={"cxx": ["-fopenmp"], "nvcc": nvcc})],
    cmdclass={"build_ext": BuildExtension},
)
"""

PYPROJECT = """
[project]
name = "My_Demo"
version = "1.2.0-rc1"
license = "BSD-3-Clause"
readme = "README.md"
requires-python = ">=3.11,<3.14"
dependencies = ["torch>=2.10", "einops; python_version >= '3'"]
optional-dependencies.Fast_Extras = ["ninja"]
scripts.demo = "demo:main"
"""


def spec_of(project):
    return tomllib.loads((project.path / "build.toml").read_text())


def gaps_of(result):
    return "\n".join(f"{gap['what']}: {gap['remedy']}" for gap in result["not_carried_over"])


def test_a_computed_setup_becomes_a_spec(project):
    project.write(
        {
            "setup.py": SETUP + COMPUTED,
            "pyproject.toml": PYPROJECT,
            "README.md": "# Demo\n",
            "csrc/bind.cpp": '#include "api.h"\n',
            "csrc/k.cu": '#ifdef NEVER\n#include <deep/far.cuh>\n#endif\n#include "api.h"\n',
            "csrc/api.h": "",
            "csrc/unused.h": "",
            "third party/deep/far.cuh": '#include "../part.cu"\n',
            "third party/part.cu": "",
            "python/demo/__init__.py": "",
            "python/demo/data/table.json": "{}",
        }
    )
    before = snapshot(project.path)
    result = project.json("init", "--from", "setup.py", "--env", "DEMO_LEVEL=a b")
    assert snapshot(project.path) == before | {"build.toml": snapshot(project.path)["build.toml"]}
    assert (result["backends"], result["variables"]) == (["cuda", "rocm"], ["DEMO_LEVEL"])
    assert gaps_of(result).startswith("ROCm's compiler lacks nvcc's --use_fast_math")
    assert len(result["not_carried_over"]) == 1

    spec = spec_of(project)
    assert (spec["general"]["name"], spec["general"]["license"]) == ("my-demo", "BSD-3-Clause")
    extension = spec["torch-extension"]
    assert (extension["python"], extension["minver"]) == (["3.11", "3.12", "3.13"], "2.10")
    headers = ["csrc/api.h", "third party/deep/far.cuh", "third party/part.cu"]
    assert sorted(extension["headers"]) == headers
    assert extension["files"] == [
        {"from": "python", "include": ["demo/*.py", "demo/data/table.json"]}
    ]
    assert extension["project"] == {
        "version": "1.2.0rc1",
        "requires-python": "<3.14,>=3.11",
        "readme": "README.md",
        "dependencies": ["torch>=2.10", 'einops; python_version >= "3"'],
        "optional-dependencies": {"Fast_Extras": ["ninja"]},
        "entry-points": {"console_scripts": {"demo": "demo:main"}},
    }
    assert spec["kernel"]["demo-_C-cuda"] == {
        "language": "cpp-cuda",
        "module": "demo._C",
        "src": ["csrc/bind.cpp", "csrc/k.cu"],
        "include": ["third party"],
        "cxx-flags": ["-DLEVEL=a b", "-fopenmp"],
        "cuda-flags": ["-DLEVEL=a b", "-O3", "--use_fast_math", "-DWITH_CUDA=CUDA"],
        "cuda-capabilities": ["8.0", "10.0f", "12.0+PTX"],
    }
    hip_flags = ["-DLEVEL=a b", "-O3", "-DWITH_HIP=CUDA"]
    assert spec["kernel"]["demo-_C-rocm"]["hip-flags"] == hip_flags
    assert "cp313" in project.kbuild("list-variants").stdout
    assert "--overwrite" in project.fail("init", "--from", "setup.py")


GENERATING = """
from pathlib import Path
Path("gen").mkdir()
Path("gen/answer.cpp").write_text('#include "../value.h"\\nint answer() { return VALUE; }')
Path("value.h").write_text("#define VALUE 7")
Path("demo/version.py").write_text("VERSION = 3")
Path("litter.log").write_text("")
setup(name="demo", version="3", packages=["demo"],
      ext_modules=[CppExtension("demo._C", ["module.cpp", "gen/answer.cpp"])])
"""


def test_generated_files_get_a_folder_and_hide_the_originals(project):
    files = {"module.cpp": MODULE, "value.h": "#error", "demo/__init__.py": ""}
    before = snapshot(project.write({"setup.py": SETUP + GENERATING, **files}).path)
    result = project.json("init", "--from=setup.py", "--backends=cpu", "--python=3.12")
    written = [f"kbuild-generated/{x}" for x in ("demo/version.py", "gen/answer.cpp", "value.h")]
    assert result["files"] == ["build.toml", *written]
    assert before.items() <= snapshot(project.path).items()
    project.commit()
    project.build(CPU)
    code = "import demo._C, demo.version; print(demo._C.answer, demo.version.VERSION)"
    assert run_in_variant(project, code) == "7 3\n"
    project.kbuild("package", "--out=../dist")
    project.edit("kbuild-generated/value.h", "7", "8")
    assert "kbuild-generated/value.h (changed)" in project.fail("package", "--out=../dist")


LINKING = """
import os
for link, target in ("demo/data", "configs"), ("csrc", "real"), ("include/demo", "real"):
    if os.path.islink(link):
        os.unlink(link)
    os.symlink(os.path.abspath(target), link)
setup(name="demo", version="1", license="MIT", packages=["demo"], package_data={"": ["data/*"]},
      ext_modules=[CppExtension("demo._C", ["csrc/module.cpp"], include_dirs=["include"])])
"""


@pytest.mark.usefixtures("runner")
def test_folders_that_setup_links_are_read_where_they_are(project):
    files = {"real/module.cpp": MODULE + "int answer() { return 1; }", "include/x.h": ""}
    files |= {"setup.py": SETUP + LINKING, "demo/__init__.py": "", "configs/a.yaml": "a: 1"}
    # As an earlier `pip install` leaves it.
    (project.write(files).path / "csrc").symlink_to(project.path / "real")
    result = project.json("init", "--from=.", "--backends=cpu", "--python=3.12")
    assert (result["files"], len(result["not_carried_over"])) == (["build.toml"], 1)
    assert "link include/demo in an include folder" in gaps_of(result)
    project.build(CPU)
    assert project.tree()[f"{for_python(CPU)}/demo/data/a.yaml"] == b"a: 1"


EDITING = """
import torch.utils.cpp_extension as helpers
for name, flags in REAL.items():
    assert sorted(getattr(helpers, name)) == sorted(flags), name
helpers.COMMON_NVCC_FLAGS.remove("-D__CUDA_NO_HALF_OPERATORS__")
helpers.COMMON_NVCC_FLAGS.remove("--expt-relaxed-constexpr")
helpers.COMMON_HIPCC_FLAGS = [x for x in helpers.COMMON_HIPCC_FLAGS if "FP16" not in x]
helpers.COMMON_HIP_FLAGS.append("-DBOTH")
setup(name="demo", ext_modules=[CUDAExtension("k", ["k.cu", "b.cpp"], extra_compile_args=["-O1"])])
"""


def test_edits_to_the_flags_of_torch_carry_over(project):
    real = run_python("""
        import torch.utils.cpp_extension as real
        print({name: getattr(real, f"COMMON_{name}_FLAGS") for name in ("NVCC", "HIP", "HIPCC")})
    """)
    head = f"REAL = {{f'COMMON_{{name}}_FLAGS': flags for name, flags in {real.strip()}.items()}}"
    project.write({"setup.py": SETUP + head + EDITING, "k.cu": "", "b.cpp": ""})
    gaps = gaps_of(project.json("init", "--from=.", "--backends=cuda,rocm"))
    assert "removes --expt-relaxed-constexpr from COMMON_NVCC_FLAGS" in gaps
    cuda, rocm = spec_of(project)["kernel"].values()
    assert cuda["cuda-flags"] == ["-U__CUDA_NO_HALF_OPERATORS__", "-O1"]
    assert rocm["hip-flags"] == ["-UCUDA_HAS_FP16", "-DBOTH", "-O1"]
    assert (cuda["cxx-flags"], rocm["cxx-flags"]) == (["-O1"], ["-DBOTH", "-O1"])


INCOMPLETE = """
import torch
class Mine(BuildExtension):
    pass
major, minor = torch.cuda.get_device_capability()
flags = [f"-arch=sm_{major}{minor}", "-Xcompiler", "-march=native"]
flags += [f"-DTORCH={torch.__version__}"]
setup(name="demo", scripts=["run.sh"], cmdclass={"build_ext": Mine}, ext_modules=[CUDAExtension(
    "k", ["k.cu", "fast.pyx"], include_dirs=["vendor/lib/include", "/opt/other"],
    libraries=["GL"], extra_compile_args=flags)])
"""


def test_all_that_stays_behind_is_listed(project):
    project.write({"setup.py": SETUP + INCOMPLETE, "k.cu": "", "fast.pyx": ""})
    project.write({".gitmodules": '[submodule "lib"]\r\n\tpath = vendor/lib\r\n'})
    gaps = gaps_of(project.json("init", "--from=setup.py", "--backends=cuda"))
    for text in (
        "vendor/lib is not checked out: run `git submodule update",
        "custom command build_ext (Mine)",
        "/opt/other is outside",
        "cannot compile fast.pyx",
        "library GL",
        "-march=native",
        "`scripts`",
        "this machine's GPU",
        "does otherwise for torch",
        "no version",
        "no licence",
    ):
        assert text in gaps
    table = spec_of(project)["kernel"]["k-cuda"]
    (flag,) = table["cuda-flags"]
    assert flag.startswith("-DTORCH=2.") and "cuda-capabilities" not in table


def assert_fails_and_leaves_nothing(project, server, script, message):
    before = snapshot(project.write({"setup.py": f"{SETUP}URL = {server.url!r}\n{script}"}).path)
    seconds = 1 if "sleep" in script else 300
    assert message in project.fail("init", "--from=.", "--backends=cpu", f"--timeout={seconds}")
    assert (snapshot(project.path), server.requests) == (before, [])
    assert not list((project.env["KBUILD_HOME"] / "v1/tmp").rglob("setup.py"))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("import Cython", "no 'Cython'"),
        ("print('nothing')", "never calls setup()"),
        ("import os; os._exit(0)", "it ended Python"),
        ("setup(name='demo')", "builds no extension"),
        ("import os; os.getenv('SWITCH'); setup(name='demo')", "these variables: SWITCH"),
        ("from torch.utils.cpp_extension import load; load('x', [])", "compiles a module while"),
        ("import subprocess; subprocess.run(['git', 'clone', URL], check=True)", "needs the net"),
    ],
)
def test_a_setup_that_goes_wrong_leaves_nothing(project, server, script, message):
    assert_fails_and_leaves_nothing(project, server, script, message)


HOSTILE = {
    "edits its folder": ("open('setup.py', 'w'); open('new', 'w'); 1 / 0", "ZeroDivisionError"),
    "edits the project": ("open('/source/new', 'w')", "Read-only file system"),
    "never ends": ("import time; time.sleep(9999)", "has not ended after 1 s"),
    "downloads": ("import urllib.request as r; r.urlopen(URL)", "needs the network"),
}


@pytest.mark.usefixtures("runner")
@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_setup_is_confined(project, server, case):
    assert_fails_and_leaves_nothing(project, server, *HOSTILE[case])


def test_a_setup_runs_without_a_sandbox_on_request(project):
    script = 'setup(name="demo", ext_modules=[CppExtension("k", ["k.cpp"])])'
    project.write({"setup.py": SETUP + script, "k.cpp": ""})
    result = project.kbuild("init", "--from=.", "--backends=cpu", "--runner=none")
    assert "there is no sandbox" in result.stderr
    assert spec_of(project)["kernel"]["k-cpu"]["src"] == ["k.cpp"]


BINDING = """
#include <pybind11/pybind11.h>
#include "api.h"

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.doc() = "demo";
  m.def("fill", &maths::fill, "Fills it; fast.", py::arg("out"), py::arg("value") = 1.5f);
  m.def("sizes", sizes).def("one", [] { return 1; });
  py::class_<Plan>(m, "Plan");
}
"""

API = """
#include <ATen/core/Tensor.h>
namespace maths { void fill(at::Tensor& target, float); }
struct Plan { int sizes(); };
#define SIZES std::tuple<int, bool>
SIZES sizes(const at::Tensor& x, std::optional<int> axis = std::nullopt);
"""

FUNCTIONS = """
void maths::fill(at::Tensor& target, float value) { target.fill_(value); }
std::tuple<int, bool> sizes(const at::Tensor& x, std::optional<int> axis) {
  return {x.size(axis.value_or(0)), axis.has_value()};
}
"""


def test_a_pybind11_binding_is_reported_and_its_draft_works(project):
    files = {"torch-ext/binding.cpp": BINDING, "torch-ext/api.h": API + FUNCTIONS}
    files["torch-ext/demo/__init__.py"] = "from ._ops import ops\n"
    project.torch(kernel("k", "cpu", ["torch-ext/api.h"]), files)
    error = project.fail("build", "--variant", CPU)
    assert "torch-ext/binding.cpp:5: error" in error and "compile " not in error
    assert "kbuild draft-binding" in error and "kbuild init --from setup.py" in error

    draft = project.json("draft-binding")
    assert draft["operators"] == ["fill", "sizes"]
    for text in ("fill: which of out does it write", "one is left out", "py::class_<Plan>"):
        assert any(text in line and "TODO" in line for line in draft["text"].splitlines())
    project.write({draft["source"]: draft["text"]}).build(CPU)
    code = """
        import sys, torch, kernels, pathlib
        ops = kernels.get_local_kernel(pathlib.Path(sys.argv[1]), backend="cpu").ops
        x = torch.ones(1, 3)
        ops.fill(x)
        print(x.tolist(), ops.sizes(x, 1), ops.fill.default._schema.is_mutable)
    """
    assert run_python(code, project.path) == "[[1.5, 1.5, 1.5]] (3, True) True\n"


def test_a_pybind11_module_under_a_false_condition_is_no_fault(project):
    text = "#ifdef WITH_SETUP_PY\nPYBIND11_MODULE(x, m) {}\n#endif\n// PYBIND11_MODULE\n"
    project.torch(kernel("k", "cpu", ["k.cpp"]), {"k.cpp": text})
    assert project.json("check")["findings"] == []
