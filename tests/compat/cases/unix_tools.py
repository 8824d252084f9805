"""Programs that hand a connection on through fork, exec and stdio."""

from __future__ import annotations

import os
import pwd
import shutil
from functools import partial

from tests.compat.case import SOURCES, Case
from tests.programs.stage import HOST, MB, Stage, check_copy, check_equal, digest, new_port
from tests.support.processes import Command

_SSHD_CONFIG = """
ListenAddress {host}:{port}
HostKey {key}
AuthorizedKeysFile {key}.pub
PidFile none
StrictModes no
Subsystem sftp internal-sftp
"""


def start_sshd(stage: Stage) -> tuple[Command, str]:
    """Returns the options and the destination with which to log in."""
    port, key = new_port(), stage.folder / "key"
    stage.prepare(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key])
    config = stage.write("sshd_config", _SSHD_CONFIG.format(host=HOST, port=port, key=key))
    # It wants /run/sshd, which only its service creates.
    private_run = 'mount -t tmpfs -o mode=755 tmpfs /run && mkdir /run/sshd && exec "$@"'
    sshd: Command = [shutil.which("sshd") or "sshd", "-D", "-e", "-f", config]
    stage.serve(["unshare", "--mount", "sh", "-c", private_run, "sh", *sshd], port)
    known = stage.write("known_hosts", f"[{HOST}]:{port} {key.with_suffix('.pub').read_text()}")
    settings = [
        f"Port={port}",
        f"UserKnownHostsFile={known}",
        "BatchMode=yes",
        "IdentityAgent=none",
    ]
    options: Command = ["-F", "none", "-i", key, *(f"-o{setting}" for setting in settings)]
    return options, f"{pwd.getpwuid(os.geteuid()).pw_name}@{HOST}"


def scp(stage: Stage) -> int:
    options, destination = start_sshd(stage)
    file = stage.random_file("file", 50 * MB)
    remote = f"{destination}:{stage.folder}/sent"
    stage.run(["scp", *options, file, remote])
    stage.run(["scp", *options, remote, "returned"])
    check_copy(stage.folder / "returned", file)
    return 2 * 50 * MB


def echo_through(stage: Stage, client: Command) -> int:
    """Runs a client that copies stdin to a server, and what comes back to stdout."""
    # Whole lines of text, for sed.
    file = stage.write("file", os.urandom(25 * MB).hex("\n", 50) + "\n")
    copy = stage.folder / "returned"
    with file.open("rb") as source, copy.open("wb") as sink:
        stage.run(client, stdin=source, stdout=sink)
    check_copy(copy, file)
    return 2 * file.stat().st_size


def ssh(stage: Stage) -> int:
    options, destination = start_sshd(stage)
    return echo_through(stage, ["ssh", *options, destination, "cat"])


def start_socat(stage: Stage, address: str) -> int:
    port = new_port()
    stage.serve(["socat", "-t60", f"TCP-LISTEN:{port},bind={HOST},fork", address], port)
    return port


def socat(stage: Stage, address: str) -> int:
    return echo_through(stage, ["socat", "-t60", "-", f"TCP:{HOST}:{start_socat(stage, address)}"])


def netcat(stage: Stage) -> int:
    port, file, copy = new_port(), stage.random_file("file", 100 * MB), stage.folder / "received"
    with file.open("rb") as source, copy.open("wb") as sink:
        server = stage.serve(["nc.openbsd", "-dln", HOST, port], port, stdout=sink)
        stage.run(["nc.openbsd", "-Nn", HOST, port], stdin=source)
        server.finish()
    check_copy(copy, file)
    return 100 * MB


def dev_tcp(stage: Stage) -> int:
    file = stage.random_file("file", 10 * MB)
    output = stage.run(["bash", SOURCES / "dev_tcp.sh", start_socat(stage, "EXEC:cat"), file])
    check_equal(output.split()[0], digest(file), "what came back")
    return 2 * 10 * MB


def git_clone(stage: Stage) -> int:
    for environment in (stage.server_env, stage.client_env):
        environment.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", "origin"]
    (stage.folder / "origin").mkdir()
    files = [stage.random_file(f"origin/{n}", MB) for n in range(20)]
    for step in (["init"], ["add", "."], ["commit", "-m", "Add files"]):
        stage.run([*git, *step])
    port = new_port()
    exports = ["--export-all", f"--base-path={stage.folder}"]
    stage.serve(["git", "daemon", f"--listen={HOST}", f"--port={port}", *exports], port)
    stage.run(["git", "clone", f"git://{HOST}:{port}/origin", "clone"])
    for file in files:
        check_copy(stage.folder / "clone" / file.name, file)
    return len(files) * MB


CASES = [
    Case(
        "scp",
        "scp, sshd",
        "50 MB there and back",
        scp,
        cause="sshd puts the socket on stdin and executes itself",
    ),
    Case(
        "ssh",
        "ssh, sshd",
        "50 MB through a remote `cat`",
        ssh,
        cause="sshd puts the socket on stdin and executes itself",
    ),
    Case(
        "git",
        "git daemon, git clone",
        "A 20 MB repository",
        git_clone,
        cause="The daemon gives the socket to a child as stdin and stdout",
    ),
    Case("socat-fork", "socat", "A forked child echoes 50 MB", partial(socat, address="EXEC:cat")),
    Case(
        "socat-cat",
        "socat",
        "`nofork` into `cat`",
        partial(socat, address="EXEC:cat,nofork"),
        cause="The socket is stdin and stdout",
    ),
    Case(
        "socat-sed",
        "socat",
        "`nofork` into `sed`",
        partial(socat, address="EXEC:sed -n p,nofork"),
        cause="The socket is stdin and stdout",
    ),
    Case("nc", "nc", "100 MB, then a half-close", netcat),
    Case(
        "bash",
        "bash",
        "The shell and its children take turns on `/dev/tcp`",
        dev_tcp,
        cause="The shell writes through stdio",
    ),
]
