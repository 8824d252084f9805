"""The layouts of docs/protocol.md, written apart from the library's own."""

import struct
from collections import namedtuple

# Control messages.
VERSION = 2
GRANT, NUDGE, SHUTDOWN, LIVENESS = 1, 2, 3, 4
HELLO, CLC, LEASED, MAY_SWITCH, SWITCHED, ENDING, RELEASE = range(16, 23)
PROPOSAL, ACCEPT, CONFIRM, DECLINE = 1, 2, 3, 4
CLC_AT = 48
REGION, QUEUE, DOORBELL = 1, 3, 5
LAYOUT_VERSION = 2
FIRST_BELL_PORT = 1 << 30
GRANT_BODY = struct.Struct("=IIII16s")
GRANT_SIZE = 48
REASON_PEER_UID = 7
OWNER_DIED = 1 << 30

# Messages on a link.
MESSAGE_SIZE = 44
CONFIRM_LINK, ADD_LINK, TEST_LINK, CDC = 1, 2, 7, 0xFE
REPLY, REJECTED = 0x80, 0x40

# Shared memory: the offsets of words in a queue, and in a ring.
POSTED, DOOR, SLOTS = 0, 128, 256
SLOT_SIZE, DEPTH = 64, 512
PRODUCED, START, RESEND_FROM, END, INTEREST, DATA = 0, 128, 136, 144, 384, 4096
CONSUMED, TCP_READ = 256, 264
HEADER_WORDS = (0, *range(128, 184, 8), 200, 256, 264, 272, 384, 392)
RING_CODE, RING_SIZE = 2, 64 << 10

Terms = namedtuple("Terms", "gid qpn psn rkey token")
_EYE_CATCHER = "SMCR".encode("cp037")


def number(data, at, size):
    return int.from_bytes(data[at : at + size], "big")


def patch(data, at, value, size=1):
    return data[:at] + value.to_bytes(size, "big") + data[at + size :]


def four_tuple(opener_port, acceptor_port):
    loopback = bytes(10) + b"\xff\xff\x7f\0\0\1"
    return b"".join(loopback + port.to_bytes(2, "big") for port in (opener_port, acceptor_port))


def offer_name(ports):
    return "\0smcsock/offer/" + four_tuple(*ports).hex()


def grant(kind, key, size, gid=b"", version=LAYOUT_VERSION):
    body = GRANT_BODY.pack(version, kind, key, size, gid)
    return bytes([GRANT]) + body.ljust(GRANT_SIZE, b"\0")


def notice(kind, lease=1, first=0):
    return struct.pack(">BQB10x", kind, lease, first)


def hello(process=1, version=VERSION):
    return notice(HELLO, process, version)


def _clc(kind, flags, body, lease, ports, code):
    head = struct.pack(">4sBHB8x", _EYE_CATCHER, kind, len(body) + 20, flags)
    envelope = struct.pack(">BQBBB", CLC, lease, code, 1, 1) + four_tuple(*ports)
    return envelope + head + body + _EYE_CATCHER


def proposal(ports, lease=1, code=RING_CODE):
    return _clc(PROPOSAL, 0x10, bytes(32), lease, ports, code)


def first_contact(kind, ports, terms):
    """An Accept or a Confirm."""
    qpn, psn = terms.qpn.to_bytes(3, "big"), terms.psn.to_bytes(3, "big")
    fields = terms.gid, qpn, terms.rkey, 1, terms.token, RING_CODE << 4 | 5, terms.rkey << 32, psn
    return _clc(kind, 0x18, struct.pack(">16s6x3sIBIBxQx3s", *fields), 1, ports, RING_CODE)


def terms_in(message):
    clc = message[CLC_AT:]
    places = (38, 3), (61, 3), (41, 4), (46, 4)
    return Terms(clc[16:32], *(number(clc, *place) for place in places))


def llc(kind, flags=0, body=b""):
    return bytes([kind, MESSAGE_SIZE, 0, flags]) + body.ljust(MESSAGE_SIZE - 4, b"\0")


def confirm_link(qpn, flags):
    return llc(CONFIRM_LINK, flags, bytes(22) + qpn.to_bytes(3, "big") + b"\1")


def cdc(token, producer=(0, 0), consumer=(0, 0)):
    """A cursor is (wraps, offset). It says "look at the header", which wakes every sleeper."""
    return struct.pack(">BBxx5I4xB15x", CDC, MESSAGE_SIZE, token, *producer, *consumer, 1)
