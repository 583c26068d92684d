"""Runs a setup.py against stand-ins, and writes what it would build to /out/record.json."""

import faulthandler
import json
import os
import runpy
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

import setuptools
import stand_ins
import workspace
from distribution import admitted, installed_files, metadata_of
from modules import Module
from record import PROJECT, TOOLKIT, Record, in_project

OUT = Path("/out")


def watch(record: Record) -> None:
    """Notes the variables that the project's own code reads, and any use of the network."""
    original = type(os.environ).__getitem__

    def read(self: Any, name: str) -> Any:
        frame = sys._getframe(1)
        while frame.f_code.co_filename.startswith("<frozen") and frame.f_back:
            # A copy of the whole environment asks for no name.
            if frame.f_code.co_name in ("__iter__", "copy"):
                break
            frame = frame.f_back
        if frame.f_code.co_filename.startswith(str(PROJECT)):
            record.variables.add(name)
        return original(self, name)

    def audit(event: str, arguments: object) -> None:
        if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
            stand_ins.NETWORK_MARK.touch()

    setattr(type(os.environ), "__getitem__", read)  # noqa: B010
    sys.addaudithook(audit)


def describe(options: dict[str, Any], request: dict[str, Any], record: Record) -> dict[str, Any]:
    options.pop("setup_requires", None)
    if distclass := options.pop("distclass", None):
        record.gap(f"the distclass {distclass.__name__} is not used", "check the wheel's files")
    dist = setuptools.Distribution({**options, "script_name": "setup.py", "script_args": []})
    dist.parse_config_files()
    dist.set_defaults()
    for name, command in sorted(dist.cmdclass.items()):
        if "is_stand_in" not in vars(command) and name not in ("clean", "test", "sdist", "develop"):
            record.gap(
                f"the custom command {name} ({command.__name__}) is not run",
                "if it adds flags, sources or files, add those to the spec",
            )
    dist.cmdclass, dist.ext_modules = {}, dist.ext_modules or []
    modules = {}
    for extension in dist.ext_modules:
        table = Module(extension, record, request["vendors"]).table()
        name = ".".join(filter(None, [dist.ext_package, extension.name])).replace("/", ".")
        if table["src"]:
            modules[name] = table
        else:
            record.gap(
                f"the module {name} has no sources, so another tool must build it",
                "list its sources in a [kernel] table",
            )
        # setuptools refuses absolute paths in the list of the project's files.
        extension.sources = [os.path.relpath(s) for s in extension.sources if in_project(s)]
        extension.depends = []
    return {
        "modules": modules,
        "files": installed_files(dist, record),
        **metadata_of(dist, record),
        **admitted(dist, request["pythons"], request["releases"]),
    }


def run_setup(request: dict[str, Any], record: Record) -> dict[str, Any]:
    results = []
    script = PROJECT / request["script"]

    def setup(**options: Any) -> None:
        results.append(describe(options, request, record))

    setattr(setuptools, "setup", setup)  # noqa: B010
    setattr(sys.modules["distutils.core"], "setup", setup)  # noqa: B010
    os.chdir(script.parent)
    sys.argv = [script.name, "bdist_wheel"]
    # The project may have modules of the same names as these.
    for own in Path(__file__).parent.glob("*.py"):
        sys.modules.pop(own.stem, None)
    sys.path[0] = str(script.parent)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as ending:
        if ending.code or not results:
            raise
    if not results:
        raise SystemExit("it never calls setup()")
    return results[0]


def main() -> None:
    request = json.loads(Path(__file__).with_name("request.json").read_bytes())
    record = Record(request["backend"], request["torch"], request["toolkit"])
    workspace.copy_project(request["generated"])
    workspace.note_missing_submodules(record)
    stand_ins.add_programs(record)
    stand_ins.add_torch(record)
    stand_ins.add_other_packages(record)
    os.environ["PATH"] = f"{TOOLKIT}/bin:/bin"
    if record.backend != "cpu":
        os.environ["CUDA_HOME" if record.backend == "cuda" else "ROCM_PATH"] = str(TOOLKIT)
    os.environ.update(request["variables"])
    watch(record)
    warnings.simplefilter("ignore")

    faulthandler.dump_traceback_later(request["seconds"], exit=True)
    try:
        result = run_setup(request, record)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(str(PROJECT))]
        print(*traceback.format_list(own), *traceback.format_exception_only(error), sep="", end="")
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        result = {"failure": traceback.format_exception_only(error)[-1].strip(), "missing": missing}
    faulthandler.cancel_dump_traceback_later()
    workspace.save_written_files(OUT / "generated")
    result |= {
        "used_network": stand_ins.NETWORK_MARK.exists(),
        "abi_suffix": record.abi_suffix,
        "variables": sorted(record.variables),
        "gaps": record.gaps,
    }
    (OUT / "record.json").write_text(json.dumps(result))
    sys.stdout.flush()
    # A thread that setup.py has left would keep Python alive.
    os._exit(0)


main()
