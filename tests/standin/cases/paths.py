"""Links follow the resolved path, and use the ports that they should."""

import time

from tests.lab.hosts import check, eventually
from tests.standin import profiles
from tests.standin.hosts import Site, case
from tests.standin.queues import Header
from tests.standin.streams import PATIENCE, Stream


def check_path(site: Site, stream: Stream, traffic_class: int) -> None:
    on_infiniband = site.profile.infiniband
    path = {
        "pkey": profiles.PARTITION if on_infiniband else 0xFFFF,
        "service_level": profiles.service_level(traffic_class),
        "traffic_class": traffic_class,
        "flow_label": profiles.FLOW_LABEL,
    }
    stream.await_rdma()
    stream.await_links(0, 1)
    for end in stream.ends:
        ports = end.host.ports[:2]
        netdevs = ["" if on_infiniband else port.netdev for port in ports]
        hops = 1 if on_infiniband else profiles.HOP_LIMIT
        wanted = {Header(x.name, y, **path, hop_limit=hops) for x, y in zip(ports, netdevs)}
        seen = site.fabric.headers[end.host.name]
        check(seen == wanted, f"the wire has {seen}")
        shown = path | {"mtu": 1024, "grh": True, "timeout": profiles.PACKET_LIFETIME + 1}
        links = end.links()
        check(all(shown.items() <= link.items() for link in links), f"smcctl shows {links}")
        check(sorted(link["netdev"] for link in links) == netdevs, f"smcctl shows {links}")
    text = site.a.smcctl_text("linkgroups", stream.server.process, "--verbose")
    check(f"traffic_class={traffic_class} " in text and "Control connection" in text, text)


@case(quick=True, every_profile=True)
def resolved_path(site: Site) -> None:
    """Packets carry the path's marks, and smcctl shows them. Links are drained at the end."""
    stream = Stream(site, connections=2)
    check_path(site, stream, profiles.TRAFFIC_CLASS)
    stream.finish()
    eventually(lambda: check(not site.fabric.contexts, "a context is still open"), PATIENCE)


@case()
def traffic_class_setting(site: Site) -> None:
    """SMCSOCK_RDMA_TOS overrides the traffic class, and the service level follows."""
    stream = Stream(site, SMCSOCK_RDMA_TOS="162")
    check_path(site, stream, 162)
    stream.finish()


@case()
def listed_devices(site: Site) -> None:
    """SMCSOCK_RDMA_DEVICES can name a port on another network, and leaves the rest out."""
    first, _, third = (port.name for port in site.a.ports)
    stream = Stream(site, SMCSOCK_RDMA_DEVICES=f"{first},{third}:1")
    stream.await_links(0, 2)
    stream.finish()
    stream = Stream(site, on_b={"SMCSOCK_RDMA_DEVICES": third})
    stream.stays_on_tcp(None, "no_rdma_device")


@case(profile=profiles.DEFAULT_SUBNET)
def default_subnet_prefix(site: Site) -> None:
    """Ports that have it may be on different fabrics, so a second one must be listed."""
    unlisted = Stream(site, connections=2)
    unlisted.await_rdma()
    listed = Stream(site, SMCSOCK_RDMA_DEVICES=",".join(port.name for port in site.a.ports))
    listed.await_links(0, 1)
    check(len(unlisted.server.links()) == 1, f"links: {unlisted.server.links()}")
    listed.finish()
    unlisted.finish()


@case()
def pair_that_never_works(site: Site) -> None:
    """It is tried three times, and smcctl says why it failed. A port that comes up is tried anew."""
    site.b.ports[1].cabled = False
    stream = Stream(site)

    def failures() -> list[str]:
        return [x["reason_code"] for group in stream.client.groups() for x in group["failed_links"]]

    eventually(lambda: check(failures() == ["no_path"] * 3, f"failed: {failures()}"), PATIENCE)
    time.sleep(5)  # The next try would have come after 4 s.
    failed = stream.client.groups()[0]["failed_links"]
    check([x["number"] for x in failed] == [2, 3, 4], f"failed: {failed}")
    site.b.ports[1].cabled = True
    site.fabric.set_port(site.b.ports[1], up=True)
    stream.await_links(0, 1)
    stream.finish()


@case(every_profile=True)
def port_down_and_device_removed(site: Site) -> None:
    """The payload goes on by the other link, and smcctl gives the cause."""
    stream = Stream(site, connections=2)
    stream.await_links(0, 1)
    for cause, removed in ("port_down", False), ("device_removed", True):
        site.fabric.set_port(site.a.ports[1], removed=removed)
        stream.await_links(0)
        failed = stream.server.groups()[0]["failed_links"]
        check(cause in [x["reason_code"] for x in failed], f"failed: {failed}")
        stream.await_rdma()
        if not removed:
            site.fabric.set_port(site.a.ports[1], up=True)
            stream.await_links(0, 1)
    stream.finish()


@case()
def packets_lost(site: Site) -> None:
    """With 2% of packets lost, a connection settles on TCP."""
    stream = Stream(site)
    stream.await_rdma()
    site.fabric.loss = 0.02
    for end in stream.ends:
        end.await_reason("packet_loss")
    upgrades = stream.client.connections()[0]["upgrades"]
    stream.await_progress(4 << 20)
    check(stream.client.connections()[0]["upgrades"] == upgrades, "it was upgraded again")
    stream.finish()
