"""What must hold for each kind of Go program. src/checks/ has the other half of most cases."""

from __future__ import annotations

import ctypes
import re
import shutil
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

from tests.go.toolchain import Build
from tests.programs.stage import check, check_equal
from tests.support import artifacts, netns, processes, summary
from tests.support.processes import Command

TIMEOUT = 300
STAYS = "so it stays on TCP"


@dataclass(frozen=True)
class Subject:
    build: Build
    folder: Path  # It lasts for all the cases of this build.

    def program(self, *flags: str, name: str = "checks") -> Path:
        return self.build.make(self.folder / name, "checks", *flags)


Case = Callable[[Subject], None]


def run(command: Command, **variables: str) -> subprocess.CompletedProcess[bytes]:
    """Runs it under smcctl. It must succeed."""
    words = [str(word) for word in (artifacts.smcctl(), "run", "--", *command)]
    environment = artifacts.plain_env() | variables
    done = subprocess.run(words, env=environment, capture_output=True, timeout=TIMEOUT)
    check(done.returncode == 0, f"exit status {done.returncode}: {done.stderr.decode()[-3000:]}")
    return done


def check_served(command: Command, **variables: str) -> None:
    check_equal(run(command, **variables).stderr, b"", "stderr")


def check_refused(command: Command, words: str, **variables: str) -> None:
    lines = run(command, EXPECT_TCP="1", **variables).stderr.decode().splitlines()
    check(len(lines) == 1 and words in lines[0] and STAYS in lines[0], f"it said {lines}")


def audit(subject: Subject) -> None:
    """The audit finds the very SYSCALL instructions that a disassembler does."""
    program = subject.program()
    log = run([program, "identity"], SMCSOCK_LOG="debug").stderr.decode()
    found = re.findall(r"Go makes a system call at 0x(\w+)", log)
    listing = processes.run(["objdump", "--disassemble", "--no-show-raw-insn", program], TIMEOUT)
    wanted = re.findall(r"^ *(\w+):\tsyscall\b", listing, re.MULTILINE)
    check(wanted, "objdump found no system call")
    check_equal(found, wanted, "sites")


def echo(subject: Subject) -> None:
    """Two processes exchange the right bytes over rings, with default settings."""
    totals = summary.parse(run([subject.program(), "echo"], SMCSOCK_SUMMARY="on").stderr.decode())
    check_equal((totals.accelerated, totals.connections), (16, 16), "accelerated connections")


def unmapped(subject: Subject) -> None:
    """The same on the transport that RDMA uses."""
    check_served([subject.program(), "echo"], SMCSOCK_MAP_RINGS="off")


def multipath(subject: Subject) -> None:
    """A listener that offers Multipath TCP, as each does from Go 1.24 on, is served."""
    if not Path("/proc/sys/net/mptcp").exists():
        raise SkipTest("the kernel has no Multipath TCP")
    check_served([subject.program(), "multipath"])


def storm(subject: Subject) -> None:
    """Streams stay right amid profiling, collections, children and threads that end."""
    check_served([subject.program(), "storm"])


def profile(subject: Subject) -> None:
    """A profile puts the library's time down to the Go function that made the call."""
    file = subject.folder / "profile"
    file.write_bytes(run([subject.program(), "profile"]).stdout)
    top = subject.build.go("tool", "pprof", "-top", "-cum", "-symbolize=none", file)
    found = re.findall(r"([\d.]+)% +(main\.profile|runtime\.schedule)$", top, re.MULTILINE)
    shares = {name: float(share) for share, name in found}
    # An idle thread of Go's scheduler waits in the library too, and may spin there.
    check(shares.get("main.profile", 0) > (100 - shares.get("runtime.schedule", 0)) / 2, top)


def children(subject: Subject) -> None:
    """A child's bytes keep their place on an inherited socket, and its parent stays served."""
    check_served([subject.program(), "children"])


def setuid(subject: Subject) -> None:
    """Setgid and Setuid reach every thread, the library's too, and rings return afterwards."""
    if not netns.has_second_uid():
        raise SkipTest("needs a second uid")
    check_served([subject.program(), "setuid"], SMCSOCK_UPGRADE="eager")


def leave(subject: Subject) -> None:
    """No goroutine sees an error while the process exits and hands its connections back."""
    check_served([subject.program(), "leave"])


def faults(subject: Subject) -> None:
    """A bad buffer gives EFAULT, and a nil pointer panics."""
    check_served([subject.program(), "faults"])


def identity(subject: Subject) -> None:
    """The program sees its own name, arguments and file, also behind a link."""
    link = subject.folder / "alias"
    link.symlink_to(subject.program())
    command: Command = [link, "identity", "", "a b"]
    check_equal(run(command).stdout.decode(), processes.run(command), "what it sees")


def reexec(subject: Subject) -> None:
    """It is served again when it runs /proc/self/exe."""
    check_served([subject.program(), "reexec"])


def script(subject: Subject) -> None:
    """It is served as the child of a shell, of env, and of posix_spawn."""
    program = subject.program()
    spawn = "import os, sys; os.posix_spawnp('checks', ['x', 'faults'], os.environ)"
    spawn += "; sys.exit(os.wait()[1] != 0)"
    commands: list[Command] = [
        ["sh", "-c", '"$0" faults || exit 1', program],
        ["env", "checks", "faults"],
        ["python3", "-c", spawn],
    ]
    for command in commands:
        check_served(command, PATH=f"/usr/bin:{program.parent}")


def off(subject: Subject) -> None:
    """SMCSOCK_GO=off leaves it unchanged."""
    for setting in {"SMCSOCK_GO": "off"}, {"smcsock_go": '"Off"\r'}:
        check_refused([subject.program(), "faults"], "SMCSOCK_GO is off", **setting)


def vanishing(subject: Subject) -> None:
    """It runs though its path is gone once the exec has succeeded."""
    copy = subject.folder / "vanishing"
    start = "import os, subprocess, sys; _, p = sys.argv; a = [p, 'server']; "
    for way in (
        "os.execv(f'/proc/self/fd/{os.open(p, os.O_RDONLY)}', a)",
        "child = subprocess.Popen(a); os.unlink(p); sys.exit(child.wait())",
        "os.posix_spawn(p, a, os.environ); os.unlink(p); sys.exit(os.wait()[1] != 0)",
    ):
        shutil.copy(subject.program(), copy)
        check_served(["sh", "-c", '"$@" </dev/null', "sh", "python3", "-c", start + way, copy])


def stub(subject: Subject) -> None:
    """With a SYSCALL that the audit does not know, it is refused, and its bytes stay in order."""
    program = subject.program("-tags=stub", name="stub")
    check_refused([program, "stub"], "a system call that smcsock does not know (go_refused)")
    check_refused(["sh", "-c", '"$0" stub || exit 1', program], "(go_refused)")


def unwritable(subject: Subject) -> None:
    """Where code may not be changed, as under systemd's MemoryDenyWriteExecute, it is refused."""
    set_mdwe, get_mdwe = 65, 66
    if ctypes.CDLL(None).prctl(get_mdwe, 0, 0, 0, 0) < 0:
        raise SkipTest("needs Linux 6.3")
    confine = f"import ctypes, os, sys; ctypes.CDLL(None).prctl({set_mdwe}, 1, 0, 0, 0)"
    confine += "; os.execv(sys.argv[1], sys.argv[1:])"
    check_refused(["python3", "-c", confine, subject.program(), "faults"], "may not change")


def damaged(subject: Subject) -> None:
    """Damage to its table that Go does not notice gets it refused."""
    content = bytearray(subject.program().read_bytes())
    # The count of functions follows these bytes. The runtime has another copy.
    header = re.search(rb"[\xf0\xf1]\xff\xff\xff\0\0\x01\x08...\0{5}", content, re.DOTALL)
    assert header
    struct.pack_into("<Q", content, header.start() + 8, 2**61)
    copy = Path(shutil.copy(subject.program(), subject.folder / "damaged"))
    copy.write_bytes(content)
    check_refused([copy, "faults"], "function table")


def set_id(subject: Subject) -> None:
    """A static program with a set-id bit is left to the kernel's exec."""
    copy = Path(shutil.copy(subject.program(), subject.folder / "set_id"))
    copy.chmod(0o4700)
    check_refused([copy, "faults"], "is setuid")


def sandbox(subject: Subject) -> None:
    """After a seccomp filter that kills glibc's way to make a thread, Go still makes threads."""
    check_served([subject.program(), "sandbox"])


def own_libc(subject: Subject) -> None:
    """A static program with cgo is refused."""
    flags = ("-tags=netgo,libc", "-ldflags=-linkmode=external -extldflags=-static")
    check_refused([subject.program(*flags, name="own_libc"), "faults"], "with a C library")


def plugins(subject: Subject) -> None:
    """A program that can load plugins is refused."""
    check_refused([subject.program("-tags=plugins", name="plugins"), "faults"], "plugins")


def too_old(subject: Subject) -> None:
    """A release before 1.19 is refused."""
    check_refused([subject.program(), "faults"], "before 1.19")


COMMON: list[Case] = [audit, echo, unmapped, multipath, storm, profile, children, setuid, faults]
COMMON += [leave, identity, reexec, script, off, stub, unwritable, damaged]
BY_FLAVOR: dict[str, list[Case]] = {
    "static": [set_id, sandbox, vanishing],
    "cgo": [own_libc, plugins],
}
