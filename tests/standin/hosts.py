"""What cases are written with: two hosts, which are namespaces that have the stand-in's devices."""

from __future__ import annotations

import json
import shlex
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tests.standin.fabric import Fabric
from tests.standin.ports import Port
from tests.standin.profiles import Profile
from tests.support import artifacts, processes
from tests.support.processes import Command, Process

Json = dict[str, Any]
LOCKED_MEMORY = 8 << 20
# The last two ports have no real interface. The second is on the first one's network.
NETWORKS = ["192.0.2", "192.0.2", "198.51.100"]
IFINDEX = 7


class Host:
    def __init__(self, name: str, number: int, site: Site) -> None:
        self.name, self.site = name, site
        self.ports = [
            Port(
                *(name, f"{site.profile.prefix}{i}", number + i, site.profile),
                *(f"{network}.{number + i}", f"eth{i}", IFINDEX + i),
            )
            for i, network in enumerate(NETWORKS[: 2 if site.profile.infiniband else 3])
        ]
        self.address = self.ports[0].address
        home = site.folder / name
        for folder in "class", "dev/infiniband", "real-dev":
            (home / folder).mkdir(parents=True)
        for node in Path("/dev").iterdir():
            if node.name != "infiniband":
                (home / "dev" / node.name).symlink_to(home / "real-dev" / node.name)
        for port in self.ports:
            port.publish(home / "class")
        site.fabric.ports += self.ports
        site.fabric.serve_host(name, home / "dev/infiniband")
        script = f"""cd {shlex.quote(str(home))}; mount -n --rbind /dev real-dev
            mount -n --bind dev /dev; mount -n --bind class /sys/class; echo ready; exec sleep inf"""
        self._holder = site.start(["unshare", "--net", "--mount", "sh", "-ec", script])
        self._holder.wait_for(lambda: "ready" in self._holder.stdout, "the namespaces")
        self.pid = self._holder.pid

    def inside(self, command: Command, **variables: str) -> Command:
        """With the stand-in in the place of libibverbs, and by default with the key."""
        variables = {
            "LD_LIBRARY_PATH": str(artifacts.built("tests/standin", "libibverbs.so.1").parent),
            "SMCSOCK_KEY_FILE": str(self.site.key),
            **variables,
        }
        words = (f"{name}={value}" for name, value in variables.items())
        return ["nsenter", "--target", self.pid, "--net", "--mount", "env", *words, *command]

    def run(self, command: Command, **variables: str) -> str:
        return processes.run(self.inside(command, **variables), 300, env=artifacts.plain_env())

    def shell(self, script: str) -> str:
        return self.run(["sh", "-ec", script])

    def start(self, command: Command, locked: int = LOCKED_MEMORY, **settings: str) -> Process:
        """Starts a preloaded program, which may lock only that much memory."""
        limits = ["prlimit", f"--memlock={locked}:", "--nofile=1024:", "setpriv", "--bounding-set=-ipc_lock"]
        limits += ["--inh-caps=-ipc_lock", "--ambient-caps=-ipc_lock"]
        preload = f"LD_PRELOAD={artifacts.preload_env()['LD_PRELOAD']}"
        variables = {"SMCSOCK_LOG": "info", **settings}
        return self.site.start(self.inside([*limits, "env", preload, *command], **variables))

    def smcctl(self, command: str, process: Process) -> list[Json]:
        return list(json.loads(self.smcctl_text(command, process, "--json")))

    def smcctl_text(self, command: str, process: Process, *options: str) -> str:
        return self.run([artifacts.smcctl(), command, "--pid", process.pid, *options])


class Site:
    """Hosts a and b, for the length of one case."""

    def __init__(self, profile: Profile, cleanup: ExitStack) -> None:
        self.profile, self._cleanup = profile, cleanup
        self.processes: list[Process] = []
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        self.key = self.folder / "key"
        environment = artifacts.plain_env() | {"SMCSOCK_KEY_FILE": str(self.key)}
        processes.run([artifacts.smcctl(), "keygen"], env=environment)
        self.fabric = Fabric()
        cleanup.callback(self.fabric.stop)
        self.a, self.b = Host("a", 10, self), Host("b", 20, self)
        ends = [f"eth0 index {IFINDEX} netns {host.pid}" for host in (self.a, self.b)]
        processes.run(f"ip link add {ends[0]} type veth peer {ends[1]}".split())
        for host in self.a, self.b:
            host.shell(
                f"ip link set lo up; ip address add {host.address}/24 dev eth0; ip link set eth0 up"
            )

    def start(self, command: Command) -> Process:
        process = Process(command, env=artifacts.plain_env())
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.popen.kill)
        self.processes.append(process)
        return process

    @contextmanager
    def changed(self) -> Iterator[Fabric]:
        with self.fabric.paused():
            yield self.fabric


class Case(NamedTuple):
    function: Callable[[Site], None]
    quick: bool
    every_profile: bool
    profile: Profile | None


CASES: dict[str, Case] = {}


def case(
    quick: bool = False, every_profile: bool = False, profile: Profile | None = None
) -> Callable[[Callable[[Site], None]], None]:
    """Registers a case. Its docstring says what it proves. By default it runs on mlx5."""

    def register(function: Callable[[Site], None]) -> None:
        group = function.__module__.rpartition(".")[2]
        CASES[f"{group}.{function.__name__}"] = Case(function, quick, every_profile, profile)

    return register
