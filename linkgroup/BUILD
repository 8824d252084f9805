package_group(
    name = "users",
    packages = [
        "//smc/...",
        "//tests/...",
    ],
)

cc_library(
    name = "control_channel",
    hdrs = ["control_channel.h"],
    visibility = [":users"],
    deps = [
        "//base:bytes",
        "//base:private_fd",
    ],
)
