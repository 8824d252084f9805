load("//tests/scenarios:defs.bzl", "suite_test")

suite_test(
    name = "containers_test",
    args = ["-j4"],
)
