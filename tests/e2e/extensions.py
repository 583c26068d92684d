"""Projects for [torch-extension]. Their modules use Python's C API, which compiles quickly."""

import json

from harness import CPU, run_python

GENERAL = """
[general]
name = "demo"
edition = 6
version = 1
license = "MIT"
backends = ["cpu", "cuda", "rocm"]
"""

MODULE = """
#include <Python.h>
#define TEXT_(name) #name
#define TEXT(name) TEXT_(name)
#define INIT_(name) PyInit_##name
#define INIT(name) INIT_(name)
int answer();
PyMODINIT_FUNC INIT(TORCH_EXTENSION_NAME)() {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, TEXT(TORCH_EXTENSION_NAME), nullptr, -1};
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", answer());
  PyModule_AddIntConstant(module, "python", PY_MINOR_VERSION);
  return module;
}
"""

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension
"""


def for_python(row, minor=12):
    return row.replace("-x86_64", f"-cp3{minor}-x86_64")


def part(module, backend, src, **keys):
    table = {"language": f"cpp-{backend}", "module": module, "src": src, **keys}
    lines = [f"{key.replace('_', '-')} = {json.dumps(value)}" for key, value in table.items()]
    return f'\n[kernel."{module}-{backend}"]\n' + "\n".join(lines) + "\n"


def write_extension(project, tables, files=None, keys=""):
    spec = f'{GENERAL}[torch-extension]\npython = ["3.11", "3.12"]\n{keys}\n'
    spec += '[[torch-extension.files]]\nfrom = "src"\ninclude = ["demo/*.py"]\n'
    fixed = {
        "module.cpp": MODULE,
        "answer.cpp": "int answer() { return ANSWER; }\n",
        "src/demo/__init__.py": "",
    }
    return project.write({"build.toml": spec + tables, **fixed, **(files or {})})


def answering(module, backend, answer):
    return part(module, backend, ["module.cpp", "answer.cpp"], cxx_flags=[f"-DANSWER={answer}"])


def run_in_variant(project, code, row=CPU):
    folder = project.path / "build" / for_python(row)
    return run_python("import torch\n" + code, env={"PYTHONPATH": folder})
