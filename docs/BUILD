filegroup(
    name = "docs",
    srcs = glob(["*.*"]),
    visibility = ["//:__subpackages__"],
)
