"""Runs CPython's test runner in a new namespace, and records what crossed its `lo`.

Usage: regrtest.py (plain | preloaded) FOLDER ARGUMENT...
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).absolute().parents[2])

from tests.support import artifacts, netns  # noqa: E402

# Several tests want a child's stderr empty, so only the test process prints a summary.
_REGRTEST = """
import os
os.environ.pop("SMCSOCK_SUMMARY", None)
from test.libregrtest import main
main()
"""


def main() -> None:
    netns.enter()
    mode, folder, *arguments = sys.argv[1:]
    environment = artifacts.plain_env()
    if mode == "preloaded":
        environment = artifacts.preload_env(SMCSOCK_UPGRADE="eager", SMCSOCK_SUMMARY="on")
    environment["no_proxy"] = "*"
    command = [sys.executable, "-BEsc", _REGRTEST, "--tempdir", folder, *arguments]
    subprocess.run(command, env=environment, cwd=folder, check=False)
    Path(folder, "lo_bytes").write_text(str(netns.lo_bytes()))


if __name__ == "__main__":
    main()
