"""load and load_inline."""

import importlib
import json
import os
import shlex
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _program
from ._importing import Built, Importer
from ._places import Places
from ._scratch import Scratch
from ._torch_facts import torch_facts

StrPath = str | os.PathLike[str]
Texts = str | Sequence[str]

# Besides the arguments, these decide what load_inline builds.
ARCH_VARIABLES = ("TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH")


class _Process:
    """What this process has loaded, and the folder that holds those files."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.importer = Importer()
        self.inline_builds: dict[str, Built] = {}
        self.scratch = Scratch()
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        """The thread that holds it may not exist in a forked child."""
        self.lock = threading.RLock()

    def build(
        self,
        request: Mapping[str, object],
        options: list[str],
        verbose: bool,
        places: Places | None = None,
    ) -> Built:
        with self.lock:
            out = self.scratch.new_folder()
        built: Built = _program.call(request, [f"--out={out}", *options], verbose, places)
        with self.lock:
            self.importer.admit(built)
        return built


_process = _Process()


def _as_list(texts: Texts | None) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


def _shell_words(argument: str, flags: Texts | None) -> list[str]:
    """Torch's builder hands its flags to a shell."""
    try:
        return shlex.split(" ".join(map(str, _as_list(flags))))
    except ValueError as error:
        raise ValueError(f"{argument}: {error}") from None


def _options(dev: bool, gpu_arch: Texts | None, options: Texts) -> list[str]:
    words = ["--dev"] if dev else []
    words += [f"--gpu-arch={arch}" for arch in _as_list(gpu_arch)]
    words += _as_list(options)
    jobs = os.environ.get("MAX_JOBS", "")
    if jobs.isdigit() and not any(word.startswith(("-j", "--jobs")) for word in words):
        words.append(f"--jobs={jobs}")
    return words


def load(
    path: StrPath = ".",
    *,
    dev: bool = True,
    gpu_arch: Texts | None = None,
    options: Texts = (),
    verbose: bool = False,
) -> ModuleType:
    """Builds the project in `path` for this Torch and its GPU, and returns its module.

    After an edit, another call returns the new code. `dev=False` makes a release build, and
    `options` are those of `kbuild build`, such as "--lineinfo".
    """
    project = str(Path(path).resolve())
    request = {"function": "load", "torch": torch_facts()}
    built = _process.build(request, [project, *_options(dev, gpu_arch, options)], verbose)
    with _process.lock:
        if built["top_level"] is None:
            return _process.importer.kernel(built)
        return _process.importer.extension(built)


def _bound_functions(functions: Texts | Mapping[str, str] | None) -> dict[str, str] | None:
    if functions is None or isinstance(functions, Mapping):
        return None if functions is None else dict(functions)
    if not isinstance(functions, str | list | tuple):
        raise ValueError(f"functions: {type(functions).__name__} is no name, list or dict")
    return {name: name for name in _as_list(functions)}


def load_inline(
    name: str,
    cpp_sources: Texts,
    cuda_sources: Texts | None = None,
    sycl_sources: Texts | None = None,
    functions: Texts | Mapping[str, str] | None = None,
    extra_cflags: Texts | None = None,
    extra_cuda_cflags: Texts | None = None,
    extra_sycl_cflags: Texts | None = None,
    extra_ldflags: Texts | None = None,
    extra_include_paths: Iterable[StrPath] | None = None,
    build_directory: StrPath | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
    *,
    dev: bool = True,
    gpu_arch: Texts | None = None,
    options: Texts = (),
) -> Any:
    """Takes the place of `torch.utils.cpp_extension.load_inline`.

    It returns the module or, without `is_python_module`, the path of the loaded library. The last
    three arguments are those of `load`. An argument that cannot be honoured raises ValueError.
    """
    # Torch before 2.8 has no sycl_sources, so a script may have its functions in that place.
    if sycl_sources and functions is None and all(map(str.isidentifier, _as_list(sycl_sources))):
        sycl_sources, functions = None, sycl_sources
    for argument, value in (
        ("sycl_sources", sycl_sources),
        ("extra_sycl_cflags", extra_sycl_cflags),
        ("with_sycl", with_sycl),
    ):
        if value:
            raise ValueError(f"{argument}: kbuild compiles no SYCL")
    sources = {"cpp_sources": _as_list(cpp_sources), "cuda_sources": _as_list(cuda_sources or ())}
    folders = [extra_include_paths] if isinstance(extra_include_paths, str) else extra_include_paths
    arguments = {
        "name": name,
        **sources,
        "functions": _bound_functions(functions),
        "extra_cflags": _shell_words("extra_cflags", extra_cflags),
        "extra_cuda_cflags": _shell_words("extra_cuda_cflags", extra_cuda_cflags),
        "extra_ldflags": _shell_words("extra_ldflags", extra_ldflags),
        "extra_include_paths": [os.fspath(folder).strip() for folder in folders or ()],
        "build_directory": os.fspath(build_directory) if build_directory else None,
        "with_cuda": None if with_cuda is None else bool(with_cuda),
        "with_pytorch_error_handling": bool(with_pytorch_error_handling),
        "no_implicit_headers": bool(no_implicit_headers),
    }
    words = _options(dev, gpu_arch, options)
    key = json.dumps([arguments, words, [os.environ.get(one) for one in ARCH_VARIABLES]])
    built = _process.inline_builds.get(key)
    if built is None or built["reads_files"] or not Path(built["folder"]).exists():
        facts = torch_facts(look_for_gpus=bool(sources["cuda_sources"]))
        request = {"function": "load_inline", "torch": facts, "arguments": arguments}
        built = _process.build(request, words, verbose, Places(sources))
        _process.inline_builds[key] = built
    with _process.lock:
        if is_python_module:
            return _process.importer.compiled_module(built["libraries"][0]["digest"], name)
        path = str(_process.importer.library_path(built))
        importlib.import_module("torch").ops.load_library(path)
        return path
