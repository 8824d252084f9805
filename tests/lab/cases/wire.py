"""What an outside observer sees."""

from pathlib import Path

from tests.lab.hosts import Host, case, check, ready_links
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
