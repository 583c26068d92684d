"""Keeps catalog/abi/torch_wheels.json: NVIDIA's wheels that each Torch release installs."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from resolvers import WHEEL_PYTHON, Pin, output_of


def wheel_metadata(requirement: str, python: str, platforms: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        # fast-deps reads the metadata out of a wheel without downloading the rest.
        report = output_of(
            *(sys.executable, "-m", "pip", "install", "--dry-run", "--report=-", "-qq"),
            *("--no-deps", "--no-cache-dir", "--only-binary=:all:", "--use-feature=fast-deps"),
            *("--target", scratch, "--python-version", python),
            *(f"--platform={platform}" for platform in platforms),
            requirement,
        )
    return dict(json.loads(report)["install"][0]["metadata"])


def nvidia_wheels(of: Requirement) -> set[str]:
    """From 2.11 on, Torch asks for most of them through the extras of cuda-toolkit."""
    metadata = wheel_metadata(f"{of.name}{of.specifier}", WHEEL_PYTHON, ["manylinux_2_28_x86_64"])
    names = set()
    for one in map(Requirement, metadata.get("requires_dist", [])):
        if one.marker and not any(one.marker.evaluate({"extra": x}) for x in ("", *of.extras)):
            continue
        if one.name == "cuda-toolkit":
            names |= nvidia_wheels(one)
        elif one.name.startswith("nvidia-"):
            names.add(one.name)
    return names


def update_torch_wheels(pins: list[Pin], file: Path) -> None:
    wheels = json.loads(file.read_text())
    for pin in pins:
        release = ".".join(pin["version"].split(".")[:2])
        if (pin["source"], pin["name"]) == ("wheel", "torch") and release not in wheels:
            wheels[release] = sorted(nvidia_wheels(Requirement(f"torch=={pin['version']}")))
    lines = [f"  {json.dumps(release)}: {json.dumps(names)}" for release, names in wheels.items()]
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")
