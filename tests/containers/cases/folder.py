"""A folder that cannot be used means TCP and a true reason, and a crash blocks nothing."""

import os
import socket
import time

from harness import case, equal, needs_library
from network import (
    CONFINE, await_offer, bridge, ends_with_reason, goes_off_tcp, join, keeps_to_tcp, new_folder,
    offers, pair, wanted_name,
)  # fmt: skip


def after_mount(*arguments):
    """Confines a program, after a mount that only it sees."""
    script = f'mount {" ".join(map(str, arguments))} && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", *CONFINE]


def refuses_offers(folder, under=CONFINE):
    needs_library()
    _, near, far = bridge()
    client, server = near.start(folder, under), far.start(folder)
    join(client, server)
    keeps_to_tcp(client, server)
    ends_with_reason(client, "shared_dir")
    return server


@case
def missing():
    """Both ends say that the folder is missing."""
    ends_with_reason(refuses_offers(new_folder() / "missing"), "shared_dir")


@case
def not_a_folder():
    """The path names a file, as after a mount of the wrong thing."""
    file = new_folder() / "file"
    file.touch()
    ends_with_reason(refuses_offers(file), "shared_dir")


@case
def not_writable():
    """The client may not write to the folder."""
    folder = new_folder()
    folder.chmod(0o555)
    refuses_offers(folder)


@case
def read_only():
    """The client has mounted the folder read-only."""
    folder = new_folder()
    refuses_offers(folder, after_mount("--bind -o ro", folder, folder))


@case
def full():
    """The folder has room for no further file."""
    folder = new_folder()
    refuses_offers(folder, after_mount("-t tmpfs -o nr_inodes=1,mode=1777 tmpfs", folder))


@case
def read_only_server():
    """A server needs only to read the folder, whose path may be long and differ at each end."""
    _, near, far = bridge()
    folder, mounted = new_folder(), new_folder() / (200 * "x")
    mounted.mkdir()
    client = near.start(folder)
    server = far.start(mounted, after_mount("--bind -o ro", folder, mounted))
    join(client, server)
    goes_off_tcp(client, server)


@case
def exit_leaves_nothing():
    """A client that ends while its offer stands takes the file with it."""
    needs_library()
    folder = new_folder()
    client, server = pair(folder, None)
    await_offer(folder, client, server)
    client.wait()
    equal(offers(folder), [])


@case
def leftovers():
    """Old files of a crashed process go, the one in the way too. Other files stay."""
    needs_library()
    folder = new_folder()
    client, server = pair(folder, folder, save_syn=True)
    os.chdir(folder)
    live = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    live.bind("smcsock-offer-live")
    live.listen()
    for name in (server.call(wanted_name), "smcsock-offer-dead", "another-program"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as dead:
            dead.bind(name)
    for name in os.listdir():
        os.utime(name, (0, time.time() - 100))
    goes_off_tcp(client, server)
    equal(sorted(os.listdir()), ["another-program", "smcsock-offer-live"])
