"""A container host that vanishes with this process: podman, in namespaces of its own."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import artifacts

IMAGE = "redis:7"
PRODUCT = Path("/opt/smcsock")
PRELOAD = PRODUCT / "lib/smcsock/libsmcsock-preload.so"
WORK = Path("/run/test")
PROGRAMS = ["redis-server", "redis-cli", "redis-benchmark", "sh", "sleep"]
CONFIGURATION = {
    "CONTAINERS_CONF": """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
[network]
network_backend = "netavark"
network_config_dir = "/run/test/networks"
""",
    "CONTAINERS_STORAGE_CONF": """
[storage]
driver = "vfs"
graphroot = "/run/test/storage"
runroot = "/run/test/state"
""",
    # So that no image can be pulled.
    "CONTAINERS_REGISTRIES_CONF": "",
}


def run(*command: str | Path) -> str:
    """Returns all that it prints."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}: {done.stdout}")
    return done.stdout


def enter() -> None:
    """Restarts this program as the first process of new pid, mount and network namespaces."""
    if os.getpid() == 1:
        return
    if os.geteuid() != 0:
        sys.exit("podman's bridges need root")
    spaces = ["--net", "--mount", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
    os.execvp("unshare", ["unshare", *spaces, sys.executable, *sys.orig_argv[1:]])


def make_image() -> None:
    """Debian's Redis and the libraries that it loads, with nothing of ours."""
    root = WORK / "image"
    for name in PROGRAMS:
        program = shutil.which(name) or sys.exit(f"needs {name}")
        for path in [program, *re.findall(r"(/\S+) \(", run("ldd", program))]:
            target = root / (f"bin/{name}" if path == program else path.lstrip("/"))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
    run("tar", "-C", root, "-cf", WORK / "image.tar", ".")
    run("podman", "import", "--change", "ENV PATH=/bin", WORK / "image.tar", IMAGE)


def set_up() -> None:
    library = artifacts.preload().read_bytes()
    for folder in ("/run", "/opt", "/var/lib/containers", "/dev/shm"):
        Path(folder).mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
    PRELOAD.parent.mkdir(parents=True)
    PRELOAD.write_bytes(library)
    (WORK / "bin").mkdir(parents=True)
    (WORK / "bin/docker").symlink_to(shutil.which("podman") or sys.exit("needs podman"))
    for name, text in CONFIGURATION.items():
        (WORK / name).write_text(text)
        os.environ[name] = str(WORK / name)
    os.environ["PATH"] = f"{WORK}/bin:{os.environ['PATH']}:/usr/sbin:/sbin"
    run("ip", "link", "set", "lo", "up")
    make_image()


def bridged_bytes() -> int:
    """What the containers that still run have sent and received."""
    rows = (row.partition(":") for row in Path("/proc/net/dev").read_text().splitlines())
    counts = [numbers.split() for name, _, numbers in rows if name.strip().startswith("veth")]
    return sum(int(row[0]) + int(row[8]) for row in counts)
