package_group(
    name = "users",
    packages = [
        "//linkgroup/...",
        "//smc/...",
        "//tests/...",
        "//tools/...",
        "//wr/...",
    ],
)

cc_library(
    name = "provider",
    hdrs = [
        "provider.h",
        "types.h",
    ],
    visibility = [":users"],
    deps = ["//base:private_fd"],
)
