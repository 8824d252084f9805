"""Programs from conda-forge, for the tests that Debian 12 has none for."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from unittest import SkipTest

from tests.support import processes

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "smcsock"
DOWNLOAD_SECONDS = 600


def fetch(prefix: Path, program: str, *packages: str) -> Path:
    """Returns `program` under `prefix`, where the packages are installed if it is missing."""
    if not (prefix / program).exists():
        if not shutil.which("micromamba"):
            raise SkipTest("needs micromamba, which fetches its programs from conda-forge")
        create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        processes.run([*create, "--prefix", prefix, *packages], DOWNLOAD_SECONDS)
    return prefix / program
