"""What a guest boots: Debian's kernel, unpacked but not installed, and a small initramfs."""

from __future__ import annotations

import lzma
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support import processes

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "smcsock-lab"
KERNEL = CACHE / "kernel"
# Soft-RoCE is unusable in Debian 12's default kernel, and the cloud flavour lacks modules.
KERNEL_PACKAGE = "linux-image-6.12-amd64"
DOWNLOAD_SECONDS = 600


def kernel() -> Path:
    """The kernel image. Downloads it the first time."""
    if not KERNEL.exists():
        _unpack_kernel()
    [image] = KERNEL.glob("boot/vmlinuz-*")
    return image


def _unpack_kernel() -> None:
    depends = processes.run(["apt-cache", "depends", KERNEL_PACKAGE])
    package = depends.partition("Depends:")[2].split()[0]
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        tree = Path(folder, "tree")
        processes.run(["apt-get", "download", package], DOWNLOAD_SECONDS, cwd=folder)
        processes.run(["dpkg", "-x", *Path(folder).glob("*.deb"), tree], DOWNLOAD_SECONDS)
        if (tree / "usr/lib/modules").exists():
            (tree / "lib").symlink_to("usr/lib")
        version = package.removeprefix("linux-image-")
        processes.run(["/sbin/depmod", "-b", tree, version], DOWNLOAD_SECONDS)
        with suppress(OSError):  # Another lab was quicker.
            tree.rename(KERNEL)


def write_initramfs(path: Path) -> None:
    """Busybox, guest-init, and the modules that mount the host's root."""
    version = kernel().name.removeprefix("vmlinuz-")
    plan = processes.run(
        ["/sbin/modprobe", "-d", KERNEL, "-S", version, "-aD", "9p", "9pnet_virtio"]
    )
    modules = [line[7:].strip() for line in plan.splitlines() if line.startswith("insmod ")]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "bin").mkdir()
        (root / "modules").mkdir()
        shutil.copy("/bin/busybox", root / "bin")
        shutil.copy(Path(__file__).with_name("guest-init"), root / "init")
        (root / "init").chmod(0o755)
        for order, module in enumerate(dict.fromkeys(modules)):
            (root / f"modules/{order}.ko").write_bytes(lzma.decompress(Path(module).read_bytes()))
        processes.run(["sh", "-c", 'find . | busybox cpio -o -H newc >"$0"', path], cwd=root)
