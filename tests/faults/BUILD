load("//tests/scenarios:defs.bzl", "suite_test")

suite_test(
    name = "faults_test",
    args = ["-j3"],
)

# The path that RDMA takes, without a device.
suite_test(
    name = "unmapped_test",
    args = ["victims"],
    env = {"SMCSOCK_MAP_RINGS": "off"},
)
