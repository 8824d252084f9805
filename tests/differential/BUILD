load("//tests/scenarios:defs.bzl", "suite_test")

QUICK = [
    "-j2",
    "--seconds=8",
    "--seed=1",
]

suite_test(
    name = "differential_test",
    args = QUICK,
)

# The path that RDMA takes, without a device.
suite_test(
    name = "unmapped_test",
    args = QUICK,
    env = {"SMCSOCK_MAP_RINGS": "off"},
)
