"""Two QEMU guests with Soft-RoCE, on a LAN that reaches nothing else, and jobs that run in them."""

from __future__ import annotations

import json
import os
import shlex
import signal
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.lab import image
from tests.support.processes import PATIENCE, Command, Process, wait_until

BOOT_SECONDS = 300
SHOWN = 3000


class Job:
    """A command in a guest. It runs as root in /tmp, with no input."""

    def __init__(self, guest: Guest, command: Command) -> None:
        self.guest = guest
        self.command = shlex.join(map(str, command))
        self._folder = Path(tempfile.mkdtemp(dir=guest.share, prefix=f"{guest.name}-"))
        (self._folder / "command").write_text(f"exec {self.command}\n")
        guest.tell(f"run {self._folder.name}")

    def _read(self, name: str) -> str:
        path = self._folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def stdout(self) -> str:
        return self._read("stdout")

    @property
    def stderr(self) -> str:
        return self._read("stderr")

    @property
    def pid(self) -> int:
        wait_until(lambda: self._read("pid"), f"the start of {self.command}")
        return int(self._read("pid"))

    def running(self) -> bool:
        self.guest.require_alive()
        return not self._read("status")

    def describe(self) -> str:
        """The command and the end of its output, for a failure message."""
        return f"{self.guest.name}: {self.command}\n{self.stdout[-SHOWN:]}{self.stderr[-SHOWN:]}"

    def wait(self, timeout: float = PATIENCE) -> int:
        wait_until(lambda: not self.running(), f"the end of {self.command}", timeout)
        return int(self._read("status"))

    def finish(self, timeout: float = PATIENCE) -> str:
        """Waits for the command to succeed, and returns its stdout."""
        if status := self.wait(timeout):
            raise ChildProcessError(f"exit status {status} on {self.describe()}")
        return self.stdout

    def await_output(self, text: str) -> None:
        wait_until(lambda: text in self.stdout or not self.running(), repr(text))
        if text not in self.stdout:
            raise ChildProcessError(f"ended before printing {text!r} on {self.describe()}")

    def signal(self, number: signal.Signals) -> None:
        """Signals its whole process group."""
        self.guest.tell(f"kill -{self.pid} {number.value}")

    def stop(self) -> None:
        running = self.running()
        self.signal(signal.SIGKILL)  # Its children may be left even if it has ended.
        if running:
            self.wait()


class Guest:
    """Its two ports, eth0 with rxe0 and eth1 with rxe1, are on the same subnet."""

    def __init__(self, name: str, number: int, state: Path) -> None:
        self.name = name
        self.addresses = [f"192.0.2.{number}{port}" for port in (0, 1)]
        self.share = state / "share"  # The guest sees it as /run/lab.
        self._state = state
        os.mkfifo(state / f"{name}.in")
        os.mkfifo(state / f"{name}.out")
        # Paths are relative, because those of Unix sockets must be short.
        self.qemu = Process(_qemu_command(name, number), cwd=state)

    def require_alive(self) -> None:
        if not self.qemu.running():
            console = self._state / f"{self.name}.console"
            said = console.read_text(errors="replace")[-SHOWN:] if console.exists() else ""
            raise ChildProcessError(f"guest {self.name} has stopped: {self.qemu.stderr}{said}")

    def await_file(self, path: Path, what: str) -> None:
        wait_until(lambda: path.exists() or not self.qemu.running(), what, BOOT_SECONDS)
        self.require_alive()

    def tell(self, line: str) -> None:
        """Gives guest-init an order."""
        self.require_alive()
        with open(self._state / f"{self.name}.in", "w") as fifo:
            print(line, file=fifo)

    def run(self, command: Command, timeout: float = PATIENCE) -> str:
        return Job(self, command).finish(timeout)

    def shell(self, script: str, timeout: float = PATIENCE) -> str:
        return self.run(["sh", "-ec", script], timeout)

    def set_cable(self, port: int, plugged: bool) -> None:
        self._monitor("set_link", {"name": f"nic{port}", "up": plugged})

    @contextmanager
    def capture(self, path: Path) -> Iterator[None]:
        """Writes what passes between the guests to a pcap file."""
        dump = {"qom-type": "filter-dump", "id": "pcap", "netdev": "lan", "file": str(path)}
        self._monitor("object-add", dump)
        try:
            yield
        finally:
            self._monitor("object-del", {"id": "pcap"})

    def _monitor(self, command: str, arguments: object) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE)
            connection.connect(str(self._state / f"{self.name}.qmp"))
            replies = map(json.loads, connection.makefile())
            for name, values in ("qmp_capabilities", {}), (command, arguments):
                connection.sendall(json.dumps({"execute": name, "arguments": values}).encode())
                reply = next(each for each in replies if "return" in each or "error" in each)
                if "error" in reply:
                    raise ChildProcessError(f"QEMU refused {command}: {reply['error']['desc']}")


def accelerator() -> str:
    # Without the CPU flag, /dev/kvm may open and still fail to boot a stock kernel.
    flags = set(Path("/proc/cpuinfo").read_text().split())
    kvm = flags & {"vmx", "svm"} and os.access("/dev/kvm", os.R_OK | os.W_OK)
    return os.environ.get("LAB_ACCEL", "kvm" if kvm else "tcg")


def _qemu_command(name: str, number: int) -> Command:
    # setpriv ends the guest with this process, however that ends.
    # No cx16: QEMU 7.2's emulated cmpxchg16b can leave stray bits in EFLAGS, and the guest's
    # kernel, which uses it in kmalloc, then panics now and again.
    command = f"""
        setpriv --pdeathsig KILL qemu-system-x86_64 -nodefaults -display none -no-reboot
        -accel {accelerator()} -cpu max,cx16=off -m 2G -initrd initramfs
        -serial file:{name}.console -qmp unix:{name}.qmp,server=on,wait=off
        -device virtio-serial -chardev pipe,id=jobs,path={name} -device virtserialport,chardev=jobs
        -netdev stream,id=lan,addr.type=unix,addr.path=lan,server={"on" if number == 1 else "off"}
        -netdev hubport,id=uplink,hubid=0,netdev=lan""".split()
    for port in 0, 1:
        nic = f"id=nic{port},netdev=port{port},mac=02:00:00:00:00:{number}{port},romfile="
        command += f"-netdev hubport,id=port{port},hubid=0 -device virtio-net-pci,{nic}".split()
    for tag, path in ("root", "/"), ("kernel", image.KERNEL), ("lab", "share"):
        options = f"security_model=none,multidevs=remap,readonly={'off' if tag == 'lab' else 'on'}"
        command += ["-virtfs", f"local,mount_tag={tag},path={path},{options}"]
    # On a busy host the kernel's check of its timer can miss every tick, and panic.
    arguments = "console=ttyS0 quiet panic=-1 no_timer_check"
    arguments += f" lab_name={name} lab_prefix=192.0.2.{number}"
    return [*command, "-kernel", image.kernel(), "-append", arguments]


@contextmanager
def booted(state: Path) -> Iterator[tuple[Guest, Guest]]:
    """Guests a and b, which keep their files in the empty folder `state`."""
    (state / "share").mkdir()
    image.write_initramfs(state / "initramfs")
    with ExitStack() as stack:
        a = Guest("a", 1, state)
        stack.enter_context(a.qemu)
        a.await_file(state / "lan", "the LAN")
        b = Guest("b", 2, state)
        stack.enter_context(b.qemu)
        for guest in a, b:
            guest.await_file(guest.share / f"{guest.name}.ready", f"guest {guest.name} to boot")
        yield a, b
