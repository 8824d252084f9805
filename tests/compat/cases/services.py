"""What services talk to one another with: RPC, a broker, MPI and MariaDB."""

from __future__ import annotations

import sys
from pathlib import Path

from tests.compat.case import SOURCES, Case
from tests.programs.stage import HOST, KB, Stage, check_equal, digest, new_port
from tests.support import conda, netns
from tests.support.processes import Command, wait_until

PYTHON = [sys.executable, "-I"]
ROUNDS = 15000  # Enough that starting the client counts for little.
ROWS = 100
SIZE = 16 * KB
BOOT_SECONDS = 300  # RabbitMQ loads its code for minutes on a busy machine.


def echo(stage: Stage, client: Command) -> int:
    """Runs `client FILE ROUNDS`, which prints the SHA-256 of each different reply."""
    file = stage.random_file("message", SIZE)
    stage.measure_from_here()
    check_equal(stage.run([*client, file, ROUNDS]).split(), [digest(file)], "digests")
    return 2 * ROUNDS * SIZE


def grpc(stage: Stage) -> int:
    port, program = new_port(), [*PYTHON, str(SOURCES / "grpc_echo.py")]
    stage.serve([*program, "server", port], port)
    return echo(stage, [*program, "client", port])


def python_with_flight() -> Path:
    packages = "python=3.12", "pyarrow-core", "libarrow-flight"
    return conda.fetch(conda.CACHE / "flight", "bin/python", *packages)


def flight(stage: Stage) -> int:
    port, program = new_port(), [str(python_with_flight()), "-I", str(SOURCES / "flight_echo.py")]
    stage.serve([*program, "server", port], port)
    return echo(stage, [*program, "client", port])


def rabbitmq(stage: Stage) -> int:
    port, options = new_port(), stage.unprivileged()
    home = options["cwd"]
    stage.server_env |= {
        "HOME": str(home),
        "ERL_EPMD_ADDRESS": HOST,
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_NODE_IP_ADDRESS": HOST,
        "RABBITMQ_NODE_PORT": str(port),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "log"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
    }
    # Erlang would otherwise start it as a daemon, which would outlive the case.
    epmd_port = 4369
    stage.serve(["epmd", "-address", HOST], epmd_port, **options)
    # The one in PATH insists on a user of its own.
    broker = stage.start(["/usr/lib/rabbitmq/bin/rabbitmq-server"], env=stage.server_env, **options)
    wait_until(lambda: netns.listening(port) or not broker.running(), "the broker", BOOT_SECONDS)
    broker.wait_for_port(port)
    return echo(stage, [*PYTHON, SOURCES / "amqp_echo.py", port])


def openmpi(stage: Stage) -> int:
    # Left to itself it uses shared memory within a host, and TCP only between hosts.
    settings = {"pml": "ob1", "btl": "tcp,self", "btl_tcp_if_include": "lo", "plm": "isolated"}
    stage.client_env |= {f"OMPI_MCA_{name}": value for name, value in settings.items()}
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
    return echo(stage, [*mpirun, *PYTHON, SOURCES / "mpi_echo.py"])


def mariadb(stage: Stage, *settings: str) -> int:
    port, options = new_port(), stage.unprivileged()
    home: Path = options["cwd"]
    common = ["--no-defaults", f"--datadir={home}/data", "--innodb-log-file-size=8M"]
    stage.prepare(["mariadb-install-db", *common, "--skip-test-db"], **options)
    address = [f"--bind-address={HOST}", f"--port={port}", f"--socket={home}/socket"]
    settings += ("--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0")
    server = stage.serve(["/usr/sbin/mariadbd", *common, *address, *settings], port, **options)
    server.wait_for(lambda: "ready for connections" in server.stderr, "the server to be ready")
    text = stage.random_file("message", SIZE // 2).read_bytes().hex()
    script = "create database d; use d; create table t (n int primary key, body text);\n"
    script += "".join(f"insert into t values ({n}, '{n} {text}');\n" for n in range(ROWS))
    script += "".join(f"select body from t where n = {n % ROWS};\n" for n in range(ROUNDS))
    with stage.write("script", script).open() as statements:
        stage.measure_from_here()
        client = ["mariadb", "--no-defaults", "--batch", "-N", f"--host={HOST}", f"--port={port}"]
        rows = stage.run(client, stdin=statements).splitlines()
    check_equal(rows, [f"{n % ROWS} {text}" for n in range(ROUNDS)], "rows")
    return (ROWS + ROUNDS) * SIZE


CASES = [
    Case("grpc", "gRPC", "Unary calls of 16 kB, with the C core", grpc, True, rated=True),
    Case(
        "flight",
        "Arrow Flight",
        "An exchange of 16 kB batches",
        flight,
        must_accelerate=True,
        rated=True,
        download=python_with_flight,
    ),
    Case(
        "mariadb",
        "MariaDB",
        "Rows of 16 kB, with `innodb_use_native_aio=0`",
        lambda stage: mariadb(stage, "--innodb-use-native-aio=0"),
        must_accelerate=True,
        rated=True,
    ),
    Case(
        "mariadb-uring",
        "MariaDB",
        "The same without that setting",
        mariadb,
        cause="InnoDB sets up io_uring",
    ),
    Case("rabbitmq", "RabbitMQ", "Messages of 16 kB through a queue", rabbitmq, True, rated=True),
    Case("openmpi", "Open MPI", "Two ranks echo 16 kB over `btl/tcp`", openmpi, True, rated=True),
]
