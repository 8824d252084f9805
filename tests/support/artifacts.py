"""Finds what Bazel built: in a test's runfiles, or else under the checkout's bazel-bin."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from pathlib import Path

# Not resolved: under Bazel this is the runfiles tree, whose links lead back to the checkout.
ROOT = Path(__file__).absolute().parents[2]


def built(package: str, name: str) -> Path:
    """The output of the target //package:name."""
    for tree in (ROOT, ROOT / "bazel-bin"):
        if (path := tree / package / name).is_file():
            return path.resolve()
    raise FileNotFoundError(f"//{package}:{name} is not built, or is not in this test's data")


def preload() -> Path:
    return built("preload", "libsmcsock-preload.so")


def smcctl() -> Path:
    return built("tools", "smcctl")


@functools.cache
def _chain(library: Path) -> str:
    """AddressSanitizer's runtime refuses to start unless it comes first. ThreadSanitizer's must come
    second: below its own poll and epoll_wait, it checks accesses but takes no note of locks."""
    needed = subprocess.check_output(["ldd", library], text=True)
    before, after = (re.findall(rf"/\S+/lib{name}\.so\S*", needed) for name in ("asan", "tsan"))
    return " ".join([*before, str(library), *after])


def plain_env() -> dict[str, str]:
    """This process's environment, with no preload and none of the library's settings."""
    return {
        name: value
        for name, value in os.environ.items()
        if name != "LD_PRELOAD" and not name.startswith("SMCSOCK_")
    }


def preload_env(library: Path | None = None, **settings: str) -> dict[str, str]:
    """An environment that preloads the library, as in preload_env(SMCSOCK_UPGRADE="eager")."""
    return {**plain_env(), "LD_PRELOAD": _chain(library or preload()), **settings}
