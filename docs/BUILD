filegroup(
    name = "docs",
    srcs = glob(["*.*"]),
    visibility = ["//:__subpackages__"],
)

exports_files(
    ["troubleshooting.md"],
    visibility = ["//tools/cli:__pkg__"],
)
