"""The copy of the project that setup.py may write to."""

import os
import re
import shutil
from pathlib import Path

from record import ORIGINAL, PROJECT, Record

# A larger file is linked to, and so cannot be changed.
LARGEST_COPY = 4_000_000
MOST_FILES = 200_000


def _is_skipped(path: Path, generated: str) -> bool:
    return (
        path.name in (".git", "__pycache__")
        or path == ORIGINAL / generated
        or not os.access(path, os.R_OK, follow_symlinks=False)
        or any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        or (path.name.endswith("-linux") and (path / "metadata.json").exists())
    )


def copy_project(generated: str) -> None:
    """Each copy has the time zero, by which a write shows."""
    count = 0
    for folder, folders, files in ORIGINAL.walk():
        folders[:] = [name for name in folders if not _is_skipped(folder / name, generated)]
        target = PROJECT / folder.relative_to(ORIGINAL)
        target.mkdir()
        if (count := count + len(files)) > MOST_FILES:
            raise SystemExit(f"the project has over {MOST_FILES} files; use a clean clone")
        for name in files:
            path, copy = folder / name, target / name
            if path.is_symlink():
                copy.symlink_to(path.readlink())
            elif name == ".git" or not path.is_file() or not os.access(path, os.R_OK):
                continue
            elif path.stat().st_size > LARGEST_COPY:
                copy.symlink_to(path)
            else:
                shutil.copyfile(path, copy)
                copy.chmod(path.stat().st_mode | 0o600)
                os.utime(copy, (0, 0))


def save_written_files(destination: Path) -> None:
    for folder, _, files in PROJECT.walk():
        for path in (folder / name for name in files):
            own = path.relative_to(PROJECT)
            is_new_link = path.is_symlink() and not os.path.lexists(ORIGINAL / own)
            is_written = not path.is_symlink() and path.lstat().st_mtime != 0
            if path.is_file() and (is_new_link or is_written):
                (destination / own).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, destination / own)


def note_missing_submodules(record: Record) -> None:
    for listing in sorted(PROJECT.rglob(".gitmodules")):
        for name in re.findall(r"(?m)^\s*path\s*=\s*(.*?)\s*$", listing.read_text("latin-1")):
            folder = listing.parent / name
            if not (folder.is_dir() and any(folder.iterdir())):
                record.gap(
                    f"the submodule {folder.relative_to(PROJECT)} is not checked out",
                    "run `git submodule update --init --recursive`, then this with --overwrite",
                )
