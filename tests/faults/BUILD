load("//tests/scenarios:defs.bzl", "suite_test")

suite_test(
    name = "faults_test",
    args = [
        "-j3",
        "descriptor_limits",
        "leaks",
        "shortages",
        "spares",
        "victims",
    ],
)

# The path that RDMA takes, without a device.
suite_test(
    name = "unmapped_test",
    args = ["victims"],
    env = {"SMCSOCK_MAP_RINGS": "off"},
)

# The other cases, in parts that each take well under a minute.
PARTS = {
    "bytes": [
        "agreement",
        "readable",
    ],
    "calls": [
        "closed_calls",
        "heirs",
        "read_options",
        "splicing",
    ],
    "guest": [
        "bindings",
        "crashes",
        "host_program",
        "kernel_queues",
        "libc_versions",
        "options",
    ],
    "limits": [
        "capacity",
        "endurance",
        "idle",
    ],
    "probes": ["keepalive"],
    "processes": [
        "deaths",
        "inherited_sets",
        "interruptions",
        "relatives",
        "resets",
        "slow_file",
        "stopped_peer",
    ],
}

SETTINGS = {
    "default": {},
    "eager": {"SMCSOCK_UPGRADE": "eager"},
    "unmapped": {"SMCSOCK_MAP_RINGS": "off"},
}

[suite_test(
    name = "%s_%s_test" % (part, setting),
    args = ["-j3"] + groups,
    env = env,
) for part, groups in PARTS.items() for setting, env in SETTINGS.items()]

filegroup(
    name = "python_cases",
    srcs = glob(["cases/*.py"]),
    visibility = ["//tests/standin:__pkg__"],
)
