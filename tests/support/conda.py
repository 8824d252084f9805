"""Programs from conda-forge, for the tests that Debian 12 has none for."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path
from unittest import SkipTest


def fetch(prefix: Path, program: str, *packages: str) -> Path:
    """Returns `program` under `prefix`, where the packages are installed if it is missing."""
    if not (prefix / program).exists():
        if not shutil.which("micromamba"):
            raise SkipTest("needs micromamba, which fetches its programs from conda-forge")
        options = ["--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", *options, "--prefix", prefix, *packages], check=True)
    return prefix / program
