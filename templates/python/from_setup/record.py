"""What one run of setup.py has shown."""

import os
from dataclasses import dataclass, field
from pathlib import Path

# The copy of the project that setup.py runs in, and where the stand-ins say that things are.
PROJECT = Path("/work/project")
STAND_INS = Path("/work/stand-ins")
TOOLKIT = STAND_INS / "toolkit"


@dataclass
class Record:
    backend: str
    torch: str
    toolkit: str
    gaps: list[dict[str, str]] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)
    asked_for_gpu: bool = False
    abi_suffix: bool = True

    def gap(self, what: str, remedy: str) -> None:
        """Something that does not carry over."""
        if (entry := {"what": what, "remedy": remedy}) not in self.gaps:
            self.gaps.append(entry)


def in_project(path: str | os.PathLike[str]) -> str | None:
    """From the project's root. Links stay as they are named."""
    whole = Path(os.path.normpath(Path.cwd() / path))
    return str(whole.relative_to(PROJECT)) if whole.is_relative_to(PROJECT) else None
