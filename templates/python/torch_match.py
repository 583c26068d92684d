"""Added by kbuild: compares the installed Torch with what this wheel was built for."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import json  # noqa: F401
import os
import re
import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any


def _numbers(version: object) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", str(version))[:2]]


def _installed_torch(project: str) -> dict[str, Any]:
    """It does not import Torch, since a package may have something to set before that."""
    if torch := sys.modules.get("torch"):
        known = {**vars(torch.version), "__version__": torch.__version__}
    elif (spec := importlib.util.find_spec("torch")) and spec.origin:
        known = runpy.run_path(str(Path(spec.origin).with_name("version.py")))
    else:
        raise ImportError(f"{project} needs Torch, which is not installed")
    backend, toolkit = "cpu", ""
    if known.get("cuda"):
        backend, toolkit = "cuda", known["cuda"]
    elif known.get("hip"):
        backend, toolkit = "rocm", known.get("rocm") or known["hip"]
    return {
        "torch": _numbers(known["__version__"]),
        "stable": False,
        "backend": backend,
        "toolkit": _numbers(toolkit),
    }


def _dotted(numbers: list[int]) -> str:
    return ".".join(map(str, numbers))


def _described(build: dict[str, Any]) -> str:
    release = _dotted(build["torch"]) + (" or later" if build["stable"] else "")
    title = {"cpu": "the CPU", "cuda": "CUDA", "rocm": "ROCm"}.get(build["backend"], "any device")
    return " ".join(f"Torch {release} for {title} {_dotted(build['toolkit'])}".split())


def _has_release(variant: dict[str, Any], torch: dict[str, Any]) -> bool:
    own, installed = variant["torch"], torch["torch"]
    return bool(own <= installed if variant["stable"] else own in ([], installed))


def _open_libraries(variant: dict[str, Any]) -> None:
    """Torch does not load these, and the system's loader does not look into NVIDIA's wheels."""
    for name in variant["libraries"]:
        found = (path for root in sys.path for path in Path(root).glob(f"nvidia/*/lib/{name}"))
        if path := next(found, None):
            ctypes.CDLL(str(path))


def require_own_torch(facts: dict[str, Any]) -> None:
    """For a wheel of one variant."""
    (variant,) = facts["variants"]
    _open_libraries(variant)
    if variant["backend"] not in ("cpu", "cuda", "rocm") or os.getenv("KBUILD_SKIP_TORCH_CHECK"):
        return
    project, torch = facts["project"], _installed_torch(facts["project"])
    if _has_release(variant, torch) and (
        variant["backend"] == "cpu"
        or (variant["backend"], variant["toolkit"][0]) == (torch["backend"], *torch["toolkit"][:1])
    ):
        return
    major, minor = torch["toolkit"] or ("", "")
    flavour = {"cuda": f"cu{major}{minor}", "rocm": f"rocm{major}.{minor}"}.get(torch["backend"])
    raise ImportError(
        f"{project} {facts['version']} was built for {_described(variant)}, but this Python has "
        f"{_described(torch)}. Install the wheel of {project} for that Torch, which is in the "
        f"index torch{_dotted(torch['torch'])}-{flavour or 'cpu'} if the project publishes one."
    )


def _become(name: str, spec: ModuleSpec | None) -> None:
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"the variant for this Torch has no module {name}", name=name)
    if str(spec.origin).endswith(".so"):
        importlib.import_module("torch")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def become_library(file: str) -> None:
    """For a package that stands in front of the extension module of its name."""
    path = Path(__file__).parent.with_name(file)
    _become(__name__, importlib.util.spec_from_file_location(__name__, path))


def _sees_gpu() -> bool:
    """Asked in this way, Torch does not start CUDA, which a forked child could then not use."""
    torch, name = importlib.import_module("torch"), "PYTORCH_NVML_BASED_CUDA_CHECK"
    was_set = name in os.environ
    os.environ.setdefault(name, "1")
    try:
        return bool(torch.cuda.is_available())
    finally:
        if not was_set:
            del os.environ[name]


def _fits(variant: dict[str, Any], torch: dict[str, Any]) -> bool:
    return (
        variant["backend"] in ("", "cpu", torch["backend"])
        and _has_release(variant, torch)
        and variant["toolkit"] <= torch["toolkit"]
        and variant["toolkit"][:1] in ([], torch["toolkit"][:1])
    )


def pick_variant(facts: dict[str, Any]) -> str:
    """In the order of the kernels client. The CPU's serve where a GPU, or its backend, is not."""
    project, variants = facts["project"], facts["variants"]
    torch, wanted = _installed_torch(project), os.getenv("KBUILD_WHEEL_VARIANT")
    fitting = [variant for variant in variants if _fits(variant, torch)]
    if wanted:
        fitting = [v for v in fitting if wanted == v["name"] or v["backend"] in ("", wanted)]
    elif torch["backend"] != "cpu" and any(v["backend"] == torch["backend"] for v in variants):
        on_cpu = [variant for variant in fitting if variant["backend"] == "cpu"]
        on_gpu = [variant for variant in fitting if variant["backend"] != "cpu"]
        fitting = on_cpu if on_cpu and not _sees_gpu() else on_gpu
    if not fitting:
        choices = "".join(f"\n  {_described(v)}: {v['name']}" for v in variants)
        asked = f" that KBUILD_WHEEL_VARIANT={wanted} allows" if wanted else ""
        raise ImportError(
            f"{project} {facts['version']} has no variant for {_described(torch)}{asked}. "
            f"Install one of these, or build {project} for yours:{choices}"
        )
    best = max(fitting, key=lambda v: (v["stable"], v["torch"], v["backend"], v["toolkit"]))
    _open_libraries(best)
    return str(best["name"])


def move_into_variant(module: dict[str, Any], path: str) -> None:
    """For a module that is the same in each variant: it runs on as the chosen one's."""
    file = Path(__file__).parent / globals()["VARIANT"] / path
    module["__file__"] = str(file)
    if spec := module.get("__spec__"):
        spec.origin = str(file)
        module["__loader__"] = spec.loader = SourceFileLoader(spec.name, str(file))
        if "__path__" in module:
            module["__path__"] = spec.submodule_search_locations = [str(file.parent)]


def become_part_of(variant: str, name: str) -> None:
    """For a module that stands in for its namesake in each variant."""
    folder = Path(__file__).parent.joinpath(variant, *name.split(".")[:-1])
    _become(name, PathFinder.find_spec(name, [str(folder)]))
