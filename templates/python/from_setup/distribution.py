"""Asks setuptools what it would install, and what it would say of the project."""

import email
import io
from email.message import Message
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from record import Record, in_project

LINES = {
    "description": "Summary",
    "author": "Author",
    "author-email": "Author-email",
    "maintainer": "Maintainer",
    "maintainer-email": "Maintainer-email",
    "keywords": "Keywords",
    "requires-python": "Requires-Python",
}
README_ENDINGS = {"text/markdown": ".md", "text/x-rst": ".rst"}


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _readme(fields: Message, text: str) -> str | None:
    """The file that the description came from, or else a new one."""
    if not text.strip():
        return None
    for path in sorted(Path().glob("[Rr][Ee][Aa][Dd][Mm][Ee]*")):
        if path.is_file() and path.read_text(errors="replace").strip() == text.strip():
            return in_project(path)
    kind = fields.get("Description-Content-Type", "").partition(";")[0]
    path = Path("DESCRIPTION" + README_ENDINGS.get(kind, ".txt"))
    path.write_text(text)
    return in_project(path)


def _license(fields: Message) -> str:
    text = str(fields.get("License-Expression") or fields.get("License", ""))
    if text.strip():
        return text.strip().splitlines()[0]
    named = [c for c in fields.get_all("Classifier", []) if c.startswith("License ::")]
    return named[0].rpartition(":: ")[2] if named else ""


def metadata_of(dist: Any, record: Record) -> dict[str, Any]:
    buffer = io.StringIO()
    dist.metadata.write_pkg_file(buffer)
    fields = email.message_from_string(buffer.getvalue())
    if fields["Version"] == "0.0.0":
        record.gap(
            "the project states no version, or takes it from git",
            "set `version` in [torch-extension.project]",
        )
    urls = {"Homepage": fields["Home-page"], "Download": fields["Download-URL"]}
    urls |= dict(entry.split(", ", 1) for entry in fields.get_all("Project-URL", []))
    entry_points = dist.entry_points or {}
    if isinstance(entry_points, str):
        entry_points = {}
        record.gap("entry_points is one text", "add them to [torch-extension.project.entry-points]")
    project: dict[str, Any] = {
        "version": fields["Version"],
        **{key: _one_line(fields.get(field, "")) for key, field in LINES.items()},
        "readme": _readme(fields, dist.metadata.long_description or ""),
        "license-files": [in_project(path) for path in fields.get_all("License-File", [])],
        "dependencies": list(map(str, dist.install_requires or [])),
        "classifiers": fields.get_all("Classifier", []),
        "urls": {label: url for label, url in urls.items() if url},
        "optional-dependencies": {},
        "entry-points": {},
    }
    for key, requirements in (dist.extras_require or {}).items():
        extra, _, marker = key.partition(":")
        target = project["optional-dependencies"].setdefault(extra, []) if extra else None
        listed = [f"{name}; {marker}" if marker else str(name) for name in requirements]
        (project["dependencies"] if target is None else target).extend(listed)
    for group, entries in entry_points.items():
        lines = entries.splitlines() if isinstance(entries, str) else entries
        pairs = [line.partition("=") for line in lines if line.strip()]
        project["entry-points"][group] = {name.strip(): to.strip() for name, _, to in pairs}
    return {"name": fields["Name"], "license": _license(fields), "project": project}


def admitted(dist: Any, pythons: list[str], releases: list[str]) -> dict[str, list[str]]:
    """Those of kbuild's Pythons and Torch releases that the project's requirements allow."""

    def allowed(specifier: SpecifierSet, series: list[str]) -> list[str]:
        return [name for name in series if any(f"{name}.{n}" in specifier for n in range(30))]

    for requirement in map(Requirement, map(str, dist.install_requires or [])):
        if requirement.name == "torch" and not requirement.marker:
            releases = allowed(requirement.specifier, releases)
    wanted = SpecifierSet(str(getattr(dist.metadata, "python_requires", None) or ""))
    return {"pythons": allowed(wanted, pythons), "releases": releases}


def installed_files(dist: Any, record: Record) -> dict[str, str]:
    """Each file's path in the project, by its path once installed."""
    command = dist.get_command_obj("build_py")
    command.ensure_finalized()
    places = {}
    for package, module, path in command.find_all_modules():
        places[Path(*package.split("."), module + ".py")] = path
    for package, folder, _, names in command.data_files:
        places |= {Path(*package.split("."), name): Path(folder, name) for name in names}
    built = {extension.name for extension in dist.ext_modules}
    files = {}
    for place, path in sorted(places.items()):
        dotted = ".".join([*place.parent.parts, place.name.partition(".")[0]])
        if place.suffix == ".so" and dotted in built:
            continue  # An earlier build has left it there.
        if own := in_project(path):
            files[str(place)] = own
        else:
            record.gap(f"the package's file {path} is outside the project", "copy it in")
    for key in ("scripts", "data_files", "headers", "libraries"):
        if getattr(dist, key, None):
            record.gap(
                f"setup()'s `{key}` does not carry over",
                "move data into a package, make scripts entry points, and list C sources in src",
            )
    return files
