"""What an outside observer sees."""

from functools import partial
from pathlib import Path

from tests.lab.hosts import LOCKED_MEMORY, Host, accelerated, case, check, ready_links
from tests.lab.streams import Stream
from tests.support import processes

# The first byte of a message.
CONFIRM_LINK, ADD_LINK, CONFIRM_RKEY, CDC = 0x01, 0x02, 0x06, 0xFE
SEND_ONLY, ACKNOWLEDGE = 4, 17
PACKETS = 20000


def dissect(capture: Path, which: str, *fields: str) -> list[list[str]]:
    columns = [word for field in fields for word in ("-e", field)]
    command = ["tshark", "-nr", str(capture), "-c", str(PACKETS), "-Y", which, "-T", "fields"]
    return [line.split("\t") for line in processes.run([*command, *columns], 300).splitlines()]


@case(quick=True)
def tshark_reads_it(a: Host, b: Host) -> None:
    """Every SEND is a well-formed SMC-R message, and each QP starts at the PSN it exchanged."""
    capture = a.guest.share / "lan.pcap"
    with a.guest.capture(capture):
        stream = Stream(a, b, connections=2)
        stream.await_two_links()
        stream.await_rdma()
    links = [link for host in (a, b) for each in ready_links(host) for link in each]
    stream.finish()

    # Opcodes from 32 up are not RC. RDMA writes are left out: their payload is the program's.
    fields = ["ip.src", "infiniband.bth.destqp", "infiniband.bth.psn", "infiniband.bth.opcode"]
    requests = f"infiniband.bth.opcode < {ACKNOWLEDGE}"
    first_psn: dict[tuple[str, int], int] = {}
    kinds = set()
    for row in dissect(capture, requests, *fields, "smc.llc_msg", "_ws.malformed"):
        source, queue_pair, psn, opcode, kind, malformed = row
        first_psn.setdefault((f"::ffff:{source}", int(queue_pair, 0)), int(psn))
        if int(opcode) == SEND_ONLY:
            check(kind and not malformed, f"tshark cannot read a SEND: {row}")
            kinds.add(int(kind, 0))
    check(kinds >= {CONFIRM_LINK, ADD_LINK, CONFIRM_RKEY, CDC}, f"only the types {kinds}")
    check(len(links) == 4, f"{len(links)} links")
    for link in links:
        seen = first_psn.get((link["gid"], link["peer_qpn"]))
        check(seen == link["psn"], f"the first PSN is {seen} for {link}")


def check_traffic_class(a: Host, b: Host, wanted: int, **settings: str) -> None:
    capture = a.guest.share / "class.pcap"
    wrapper = partial(accelerated, user=True, locked=LOCKED_MEMORY, **settings)
    with a.guest.capture(capture):
        stream = Stream(a, b, connections=2, on_a=wrapper, on_b=wrapper)
        stream.await_two_links()
        stream.await_rdma()
    shown = {link["traffic_class"] for host in (a, b) for x in ready_links(host) for link in x}
    stream.finish()
    # Their link group lingers, and its last messages would show in the next capture.
    stream.server.stop()
    stream.client.stop()
    requests = f"infiniband.bth.opcode < {ACKNOWLEDGE}"
    seen = {(source, int(mark, 0)) for source, mark in dissect(capture, requests, "ip.src", "ip.dsfield")}
    addresses = [*a.guest.addresses, *b.guest.addresses]
    check(seen == {(address, wanted) for address in addresses}, f"the wire has {seen}")
    check(shown == {wanted}, f"smcctl shows {shown}")


@case()
def traffic_class(a: Host, b: Host) -> None:
    """Both links carry the administrator's traffic class, or that of SMCSOCK_RDMA_TOS."""
    folders = "/sys/kernel/config/rdma_cm/rxe0 /sys/kernel/config/rdma_cm/rxe1"
    script = f"for each in {folders}; do mkdir -p $each; echo %d >$each/ports/1/default_roce_tos; done"
    mount = "mount -t configfs none /sys/kernel/config\n"
    undo = f"{script % 0}; rmdir {folders}; umount /sys/kernel/config"
    with a.changed(mount + script % 96, undo), b.changed(mount + script % 96, undo):
        check_traffic_class(a, b, 96)
        check_traffic_class(a, b, 104, SMCSOCK_RDMA_TOS="104")
