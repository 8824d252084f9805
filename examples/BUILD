package(default_visibility = ["//:__subpackages__"])

exports_files([
    "echo_server.c",
    "zero_copy_client.cc",
])

filegroup(
    name = "container_recipes",
    srcs = glob(["containers/*"]),
)

cc_binary(
    name = "echo_server",
    srcs = ["echo_server.c"],
    deps = ["//smc:smcsock"],
)

cc_binary(
    name = "zero_copy_client",
    srcs = ["zero_copy_client.cc"],
    deps = ["//smc:smcsock"],
)
