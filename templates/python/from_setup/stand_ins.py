"""Torch, its extension helpers and the toolkit, as far as a setup.py looks at them."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import setuptools
from builder_flags import fresh_lists
from packaging.version import Version
from record import STAND_INS, TOOLKIT, Record
from setuptools.command.build_ext import build_ext

# What a setup.py hears if it asks for this machine's GPU.
CAPABILITY = (8, 0)
AMD_GPU = "gfx90a"
NETWORK_MARK = STAND_INS / "network"


class TorchVersion(str):
    """Compares as a version with text and tuples, as Torch's own does."""

    def _order(self, other: object) -> int:
        text = ".".join(map(str, other)) if isinstance(other, tuple) else str(other)
        own, theirs = Version(Version(self).public), Version(Version(text).public)
        return (own > theirs) - (own < theirs)

    def __lt__(self, other: object) -> bool:
        return self._order(other) < 0

    def __le__(self, other: object) -> bool:
        return self._order(other) <= 0

    def __gt__(self, other: object) -> bool:
        return self._order(other) > 0

    def __ge__(self, other: object) -> bool:
        return self._order(other) >= 0


def add_module(name: str, **members: object) -> None:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __path__=[str(STAND_INS / name)])
    module.__file__ = str(STAND_INS / name / "__init__.py")
    module.__spec__ = ModuleSpec(name, None, origin=module.__file__)
    parent, _, own = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own, module)


def always(value: object) -> Callable[..., object]:
    return lambda *arguments, **options: value


def add_extension_helpers(record: Record) -> None:
    def cpp_extension(name: str, sources: Any, *arguments: Any, **options: Any) -> Any:
        return setuptools.Extension(name, list(map(str, sources)), *arguments, **options)

    def cuda_extension(name: str, sources: Any, *arguments: Any, **options: Any) -> Any:
        if record.backend == "cpu":
            raise OSError("CUDAExtension needs CUDA or ROCm")
        dlink = options.pop("dlink", False) or options.get("dlink_libraries")
        options["libraries"] = [*options.get("libraries", []), *options.pop("dlink_libraries", [])]
        extension = cpp_extension(name, sources, *arguments, **options)
        extension.is_for_gpu, extension.links_device_code = True, bool(dlink)
        return extension

    class BuildExtension(build_ext):  # type: ignore[misc]
        is_stand_in = True

        @classmethod
        def with_options(cls, **options: object) -> type:
            record.abi_suffix = not options.get("no_python_abi_suffix")
            return cls

    def load(*arguments: object, **options: object) -> None:
        raise RuntimeError(
            "it compiles a module while it runs, which the stand-in for Torch cannot"
        )

    home = str(TOOLKIT)
    rocm = home if record.backend == "rocm" else None
    add_module("torch.utils")
    add_module("torch.utils.hipify")
    add_module(
        "torch.utils.cpp_extension",
        BuildExtension=BuildExtension,
        CppExtension=cpp_extension,
        CUDAExtension=cuda_extension,
        SyclExtension=cpp_extension,
        CUDA_HOME=home if record.backend == "cuda" else None,
        CUDNN_HOME=None,
        SYCL_HOME=None,
        HIP_HOME=rocm,
        ROCM_HOME=rocm,
        ROCM_VERSION=Version(record.toolkit).release if rocm else None,
        IS_HIP_EXTENSION=bool(rocm),
        IS_WINDOWS=False,
        TORCH_LIB_PATH=str(STAND_INS / "torch/lib"),
        include_paths=lambda *arguments, **options: [str(STAND_INS / "torch/include")],
        library_paths=lambda *arguments, **options: [str(STAND_INS / "torch/lib")],
        is_ninja_available=always(True),
        verify_ninja_availability=always(None),
        get_cxx_compiler=always("c++"),
        _get_cuda_arch_flags=lambda *arguments: [],
        _get_rocm_arch_flags=lambda *arguments: [],
        _find_cuda_home=always(home if record.backend == "cuda" else None),
        _find_rocm_home=always(rocm),
        _join_cuda_home=lambda *parts: str(TOOLKIT.joinpath(*parts)),
        _join_rocm_home=lambda *parts: str(TOOLKIT.joinpath(*parts)),
        _TORCH_PATH=str(STAND_INS / "torch"),
        IS_LINUX=True,
        IS_MACOS=False,
        get_default_build_root=always("/tmp"),
        _get_build_directory=always("/tmp"),
        check_compiler_ok_for_platform=always(True),
        load=load,
        load_inline=load,
        _jit_compile=load,
        **fresh_lists(),
    )
    record.helpers = vars(sys.modules["torch.utils.cpp_extension"])


def add_torch(record: Record) -> None:
    def about_gpu(answer: object) -> Callable[..., object]:
        def ask(*arguments: object, **options: object) -> object:
            if record.backend == "cpu":
                raise AssertionError("Torch not compiled with CUDA enabled")
            record.asked_for_gpu = True
            return answer

        return ask

    is_cuda, is_rocm = record.backend == "cuda", record.backend == "rocm"
    version = TorchVersion(record.torch + ".0")
    add_module("torch", __version__=version, compiled_with_cxx11_abi=always(True))
    add_module("torch.torch_version", TorchVersion=TorchVersion)
    add_module("torch._C", _GLIBCXX_USE_CXX11_ABI=True, _has_cuda=is_cuda or is_rocm)
    add_module("torch.__config__", parallel_info=always("ATen parallel backend: OpenMP\n"))
    add_module(
        "torch.version",
        __version__=version,
        cuda=record.toolkit if is_cuda else None,
        hip=f"{record.toolkit}.0-0" if is_rocm else None,
        rocm=f"{record.toolkit}.0" if is_rocm else None,
        xpu=None,
        debug=False,
    )
    major, minor = CAPABILITY
    gpu = SimpleNamespace(name="GPU", major=major, minor=minor, gcnArchName=AMD_GPU)
    add_module(
        "torch.cuda",
        is_available=always(is_cuda or is_rocm),
        _is_compiled=always(is_cuda or is_rocm),
        device_count=always(int(is_cuda or is_rocm)),
        current_device=always(0),
        get_device_name=always(gpu.name),
        get_device_capability=about_gpu(CAPABILITY),
        get_device_properties=about_gpu(gpu),
        get_arch_list=about_gpu([AMD_GPU if is_rocm else f"sm_{major}{minor}"]),
    )
    add_module("torch.backends")
    for name in ("xpu", "mps", "backends.mps"):
        add_module(f"torch.{name}", is_available=always(False), is_built=always(False))
    add_module("torch.backends.openmp", is_available=always(True))
    add_extension_helpers(record)


def add_other_packages(record: Record) -> None:
    def numpy_headers() -> str:
        record.gap(
            "setup.py asks for NumPy's headers",
            "if a source includes them, add them as a [dependency] in kbuild.toml",
        )
        return str(STAND_INS)

    class DistributionNotFound(Exception):
        pass

    def get_distribution(name: str) -> SimpleNamespace:
        if name != "torch":
            raise DistributionNotFound(name)
        return SimpleNamespace(version=record.torch + ".0")

    add_module("numpy", get_include=numpy_headers)
    # Torch brings its own copy.
    add_module("pybind11", get_include=always(str(STAND_INS)))
    add_module("ninja")
    add_module(
        "pkg_resources",
        parse_version=Version,
        get_distribution=get_distribution,
        DistributionNotFound=DistributionNotFound,
    )


def add_programs(record: Record) -> None:
    """Each answers what a setup.py usually asks it."""
    release = record.toolkit
    offline = f': > {NETWORK_MARK}; echo "$0: there is no network" >&2; exit 1'
    scripts = {
        "curl": offline,
        "wget": offline,
        # As in an unpacked source archive. Submodules that are missing get a note of their own.
        "git": f'case " $* " in *" submodule "*) exit;; *" clone "*|*" fetch "*) {offline};; esac\n'
        'echo "fatal: not a git repository" >&2; exit 128',
    }
    if record.backend == "cuda":
        scripts["nvcc"] = f'echo "Cuda compilation tools, release {release}, V{release}.0"'
    elif record.backend == "rocm":
        scripts["hipcc"] = f'echo "HIP version: {release}.0-0"'
        scripts["hipconfig"] = f'echo "{release}.0-0"'
    for folder in ("bin", "include", "lib", "lib64"):
        (TOOLKIT / folder).mkdir(parents=True)
    for name, script in scripts.items():
        (TOOLKIT / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (TOOLKIT / "bin" / name).chmod(0o755)
