"""Regenerates the catalog's pins and licences, and the locks of kbuild's own environments."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import tomllib
from licenses import update_licenses
from resolvers import Pin, platform_of, resolve_conda, resolve_debs, resolve_wheel
from torch_wheels import update_torch_wheels

ROOT = Path(__file__).resolve().parents[2]
PINS = ROOT / "catalog/pins.json"


def resolve_layer(micromamba: str, request: dict[str, Any]) -> list[Pin]:
    pins = resolve_conda(micromamba, request)
    pins += [resolve_wheel(wheel, platform_of(request)) for wheel in request.get("wheel", [])]
    # These are pinned where they are requested.
    pins += [{"source": kind, **pin} for kind in ("url", "git") for pin in request.get(kind, [])]
    if "deb" in request:
        pins += resolve_debs(request["debian-suite"], request["deb"])
    return sorted(pins, key=lambda pin: (pin["source"], pin["name"]))


def format_pins(layers: dict[str, list[Pin]]) -> str:
    """Writes kbuild.lock's layout: one package a line, so that diffs stay readable."""
    blocks = []
    for name, pins in sorted(layers.items()):
        lines = ",".join(f"\n      {json.dumps(pin, separators=(',', ':'))}" for pin in pins)
        blocks.append(f"    {json.dumps(name)}: [{lines}\n    ]")
    return '{\n  "version": 1,\n  "layers": {\n' + ",\n".join(blocks) + "\n  }\n}\n"


def update_catalog(micromamba: str, refresh: list[str] | None) -> None:
    requests = tomllib.loads((ROOT / "catalog/layers.toml").read_text())["layer"]
    if unknown := set(refresh or []) - set(requests):
        raise SystemExit(f"no such layer: {', '.join(sorted(unknown))}")
    pinned = json.loads(PINS.read_text())["layers"] if PINS.exists() else {}
    layers = {name: pins for name, pins in pinned.items() if name in requests}
    for name, request in requests.items():
        if name not in layers or refresh == [] or name in (refresh or []):
            print(f"resolving {name}", file=sys.stderr)
            layers[name] = resolve_layer(micromamba, request)
        PINS.write_text(format_pins(layers))
    pins = [pin for pins in layers.values() for pin in pins]
    update_licenses(micromamba, pins, ROOT / "catalog/licenses.json")
    update_torch_wheels(pins, ROOT / "catalog/abi/torch_wheels.json")


def environment_lock(pins: list[Pin]) -> dict[str, Any]:
    """Names the channel but no address, so that the user's mirrors apply."""
    packages = {}
    for pin in sorted(pins, key=lambda pin: pin["name"]):
        subdir, _, file = pin["file"].partition("/")
        packages[file] = {
            **{key: pin[key] for key in ("name", "version", "build")},
            "subdir": subdir,
            "channel": "conda-forge",
            "hash": {"sha256": pin["sha256"]},
        }
    return {
        "lockVersion": "1.0.0",
        "platform": "linux-64",
        "channels": ["conda-forge"],
        "channelInfo": {"conda-forge": []},
        "packages": packages,
        "pipPackages": {},
    }


def update_environments(micromamba: str, names: list[str]) -> None:
    for name, request in tomllib.loads((ROOT / "ci/environments.toml").read_text()).items():
        if not names or name in names:
            lock = environment_lock(resolve_conda(micromamba, request))
            (ROOT / f"ci/{name}-lock.json").write_text(json.dumps(lock, indent=1) + "\n")
    if names and "python" not in names:
        return
    subprocess.run(
        [
            *(Path(sys.executable).with_name("uv"), "pip", "compile", "--quiet", "--upgrade"),
            *("--generate-hashes", "--no-header", "--no-annotate", "--python", sys.executable),
            *("ci/requirements.in", "--output-file", "ci/requirements.txt"),
        ],
        check=True,
        cwd=ROOT,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/update-pins", description=__doc__)
    parser.add_argument("--micromamba", required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--refresh",
        nargs="*",
        metavar="LAYER",
        help="resolve these layers again, or all of them; by default only new layers are resolved",
    )
    parser.add_argument(
        "--environments",
        nargs="*",
        metavar="NAME",
        help="instead, pin kbuild's own tools: tables of ci/environments.toml, or python",
    )
    arguments = parser.parse_args()
    if arguments.environments is not None:
        update_environments(arguments.micromamba, arguments.environments)
    else:
        update_catalog(arguments.micromamba, arguments.refresh)


if __name__ == "__main__":
    main()
