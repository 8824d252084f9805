"""Go releases, and the programs that they build from src/."""

from __future__ import annotations

import functools
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support import artifacts, conda

SOURCES = Path(__file__).with_name("src")
DEBIAN = "debian"
# From conda-forge. Debian 12 has 1.19.
RELEASES = (DEBIAN, *(f"go1_{minor}" for minor in range(20, 27)))
TOO_OLD = "go1_18"
STRIP = "-ldflags=-s -w -buildid="

# How each kind of program is built: with cgo or not, and with which flags.
FLAVORS: dict[str, tuple[bool, tuple[str, ...]]] = {
    "static": (False, (STRIP,)),
    "cgo": (True, ()),
    "external": (True, (f"{STRIP} -linkmode=external",)),
    "pie": (False, ("-buildmode=pie", STRIP)),
    "cgo-pie": (True, ("-buildmode=pie", "-ldflags=-linkmode=external")),
}


def cache() -> Path:
    home = os.environ.get("TEST_TMPDIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(home or Path.home() / ".cache") / "smcsock/go"


@functools.cache
def find(release: str) -> Path:
    """The `go` command of that release, which is fetched if need be."""
    if release == DEBIAN:
        return Path("/usr/bin/go")
    package = f"go={release.removeprefix('go').replace('_', '.')}"
    return conda.fetch(cache() / release, "go/bin/go", "--no-deps", package)


@dataclass(frozen=True)
class Build:
    release: str
    flavor: str

    def go(self, *arguments: str | Path, folder: Path = SOURCES) -> str:
        environment = artifacts.plain_env() | {
            "CC": "gcc",
            "CGO_ENABLED": str(int(FLAVORS[self.flavor][0])),
            "GOCACHE": os.environ.get("GOCACHE", str(cache() / "build")),
            "GOPATH": str(cache() / "path"),
            "GOFLAGS": "-buildvcs=false",
            "GOPROXY": "off",
            "GOTOOLCHAIN": "local",
        }
        command = [find(self.release), *arguments]
        return subprocess.check_output(command, env=environment, cwd=folder, text=True)

    def make(self, output: Path, package: str, *flags: str) -> Path:
        """Builds a folder of src/, unless `output` is there already."""
        if not output.exists():
            self.go("build", *FLAVORS[self.flavor][1], *flags, "-o", output, f"./{package}")
        return output
