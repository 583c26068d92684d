"""Keeps catalog/licenses.json: the licence that each pinned package declares."""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
from email.parser import Parser
from pathlib import Path

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from resolvers import Pin, debian_mirror, output_of
from torch_wheels import wheel_metadata

# An SPDX expression; or the package's own words, if they are none; or nothing, if it is unknown.
License = str | list[str] | None
Licenses = dict[str, dict[str, License]]  # By "source/name", then by version.


def from_words(words: list[str]) -> License:
    words = list(dict.fromkeys(word.strip() for word in words if word.strip()))
    if len(words) != 1:
        return words or None
    try:
        return canonicalize_license_expression(words[0])
    except InvalidLicenseExpression:
        return words


def conda_license(micromamba: str, pin: Pin) -> License:
    subdir = pin["file"].partition("/")[0]
    report = output_of(
        *(micromamba, "search", "--json", "--override-channels", "--channel", "conda-forge"),
        *("--platform", "linux-64" if subdir == "noarch" else subdir),
        f"{pin['name']}=={pin['version']}",
    )
    for package in json.loads(report)["result"]["pkgs"]:
        if package.get("sha256") == pin["sha256"]:
            return from_words([package.get("license") or ""])
    raise SystemExit(f"conda-forge does not list {pin['file']}")


def wheel_license(pin: Pin) -> License:
    python, _, platforms = pin["build"].split("-")[-3:]
    requirement = f"{pin['name']}=={pin['version']}"
    metadata = wheel_metadata(requirement, f"3.{python[3:] or 12}", platforms.split("."))
    field = metadata.get("license_expression") or metadata.get("license", "")
    # The older field may hold a licence's whole text.
    if field and "\n" not in field.strip() and field != "UNKNOWN":
        return from_words([field])
    classifiers = [x for x in metadata.get("classifier", []) if x.startswith("License ::")]
    return from_words([classifier.rpartition("::")[2] for classifier in classifiers])


def debian_license(pin: Pin) -> License:
    """Debian's names are not SPDX's, so they stay words. The packaging's own is left out."""
    with tempfile.TemporaryDirectory() as scratch:
        url = debian_mirror() + pin["file"].replace("+", "%2B")
        file = Path(scratch, "package.deb")
        output_of("/usr/lib/apt/apt-helper", "download-file", url, file, f"SHA256:{pin['sha256']}")
        data = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", file])
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        path = f"./usr/share/doc/{pin['name']}/copyright"
        stream = archive.extractfile(path) if path in archive.getnames() else None
        text = stream.read().decode(errors="replace") if stream else ""
    names = []
    for paragraph in text.split("\n\n"):
        fields = Parser().parsestr(paragraph.strip("\n"))
        if any(not glob.startswith("debian/") for glob in fields.get("Files", "").split()):
            names.append(fields.get("License", "").partition("\n")[0].strip())
    return sorted(set(names) - {""}) or None


def declared_license(micromamba: str, pin: Pin) -> License:
    if pin["source"] == "conda":
        return conda_license(micromamba, pin)
    if pin["source"] == "wheel":
        return wheel_license(pin)
    return debian_license(pin) if pin["source"] == "deb" else None


def format_licenses(licenses: Licenses) -> str:
    lines = [
        f"  {json.dumps(name)}: {json.dumps(versions, sort_keys=True)}"
        for name, versions in sorted(licenses.items())
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def update_licenses(micromamba: str, pins: list[Pin], file: Path) -> None:
    """Only adds, since projects' locks keep the versions that the catalog has left behind."""
    licenses: Licenses = json.loads(file.read_text())
    for pin in pins:
        versions = licenses.setdefault(f"{pin['source']}/{pin['name']}", {})
        if pin["version"] not in versions:
            versions[pin["version"]] = found = declared_license(micromamba, pin)
            print(f"{pin['name']} {pin['version']}: {found or 'unknown'}", file=sys.stderr)
            file.write_text(format_licenses(licenses))
