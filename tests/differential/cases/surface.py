"""What the kernel lets a program ask of a socket, by its headers. It has no case of its own."""

import functools
import os
import re
import socket
import subprocess

from harness import environment

OPTION_HEADERS = {
    socket.SOL_SOCKET: ("asm/socket.h", "SO_"),
    socket.IPPROTO_TCP: ("linux/tcp.h", "TCP_"),
    socket.IPPROTO_IP: ("linux/in.h", "IP_"),
    socket.IPPROTO_IPV6: ("linux/in6.h", "IPV6_"),
}
# The running kernel may be newer than the headers, and has then added numbers after their last.
NEWER = 12

# These take the connection apart, or have the kernel load a module.
DESTRUCTIVE = re.compile(r"TCP_(REPAIR|ULP|CONGESTION|QUEUE_SEQ)|ADDRFORM|SIOC.*(BR|VLAN|DLCI)")
# Traffic under these takes too long, or depends on timing.
OBSTRUCTIVE = re.compile(
    r"BUF|WINDOW|MAXSEG|PACING|NOTSENT|TTL|TIMEO|KEEP|LINGER|BINDTO|DONTROUTE|DELAY$|CORK"
    r"|IP_OPTIONS|HOP|MTU$|UNICAST_IF|TIMESTAMPING|ZEROCOPY|RESERVE_MEM|\+"
)
# A small value of these does lasting harm.
SIZES = re.compile(r"BUF(FORCE)?$|WINDOW_CLAMP|PACING")
# Each connection has its own value of these, or it follows the traffic that TCP has carried.
VARYING = re.compile(
    r"INFO$|COOKIE|INCOMING|PEERNAME|(SND|RCV)BUF$|QUICKACK|WINDOW_CLAMP|MAXSEG|TCP_TIMESTAMP"
    r"|SIOCOUTQ|TIOCOUTQ|SIOCGSTAMP|RESERVE_MEM|PKTOPTIONS|IP_PROTOCOL"
)
NEEDS_ROUTE = re.compile(r"MTU$")

# The calls whose first argument is a descriptor, and that the episode has no step for.
DESCRIPTOR_CALLS = """
    bind copy_file_range epoll_ctl fadvise64 fallocate fchdir fdatasync fgetxattr flistxattr flock
    fstat fstatfs fsync ftruncate getdents64 getpeername getsockname listen lseek pread64 preadv
    preadv2 pwrite64 pwritev pwritev2 read readahead readv recvmmsg sendmmsg sendto splice
    sync_file_range tee vmsplice write writev
""".split()


@functools.cache
def constants(header, prefix):
    """The macros with this prefix that are plain numbers."""
    text = subprocess.run(
        [os.environ.get("CC", "cc"), "-E", "-dM", "-include", header, "-xc", os.devnull],
        env=environment(plain=True), check=True, capture_output=True, text=True,
    ).stdout  # fmt: skip
    found = re.findall(rf"^#define ((?:{prefix})\w+) (0x[0-9a-fA-F]+|[1-9]\d*|0)$", text, re.M)
    return {name: int(number, 0) for name, number in sorted(found)}


def by_number(named, prefix, below):
    """Joins the names that share a number, since a header also names the values of options."""
    names = {}
    for name, number in named.items():
        if number < below:
            names[number] = f"{names.get(number, '')} {name}".strip()
    last = max(names)
    return names | {last + n: f"{prefix}+{n}" for n in range(1, NEWER + 1)}


def matches(pattern, names):
    return any(pattern.search(name) for name in names.split())


@functools.cache
def options():
    """Each is its names, its level and its number."""
    return [
        (names, level, number)
        for level, (header, prefix) in OPTION_HEADERS.items()
        for number, names in by_number(constants(header, prefix), prefix, below=88).items()
        if not matches(DESTRUCTIVE, names)
        # From here on, the numbers belong to the firewall.
        and not (level == socket.IPPROTO_IP and number >= 64)
    ]


def option(name):
    return next(each for each in options() if name in each[0].split())


@functools.cache
def ioctls():
    named = constants("linux/sockios.h", "SIOC|FIO") | constants("asm/ioctls.h", "TC|TIOC|FIO")
    # An episode's descriptors stay close-on-exec.
    return [
        (name, number)
        for name, number in named.items()
        if not DESTRUCTIVE.search(name) and name != "FIONCLEX"
    ]


@functools.cache
def fcntls():
    named = constants("linux/fcntl.h", "F_")
    first = named["F_LINUX_SPECIFIC_BASE"]
    numbers = {*named.values(), *range(first, first + 2 * NEWER)}
    # Copies of the descriptor have steps of their own.
    return sorted(numbers - {named["F_DUPFD"], named["F_SETFD"], first + 6})


def system_call(name):
    return constants("asm/unistd.h", "__NR_")[f"__NR_{name}"]
