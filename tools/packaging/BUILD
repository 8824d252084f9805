package(default_visibility = ["//tests:__subpackages__"])

filegroup(
    name = "manuals",
    srcs = glob(["man/*"]) + ["smcctl.bash"],
)

# `install`, and all that it copies.
filegroup(
    name = "files",
    srcs = [
        "install",
        ":manuals",
        "//:CHANGELOG.md",
        "//:README.md",
        "//base:version.h",
        "//docs",
        "//examples:container_recipes",
        "//examples:echo_server.c",
        "//examples:zero_copy_client.cc",
        "//preload:libsmcsock-preload.so",
        "//preload:smcsock-go-loader",
        "//smc:libsmcsock.so",
        "//smc/api:smcsock.h",
        "//smc/api:smcsock.hpp",
        "//tools:smcctl",
    ],
)

[genrule(
    name = name,
    srcs = [
        "make-" + name,
        "notices",
        "strip-binaries",
        ":files",
        "//tools:packages/build.txt",
    ],
    outs = [file],
    cmd = "$(location make-%s) $(BINDIR) $@" % name,
    # So that `bazel build //...` needs no dpkg.
    tags = ["manual"],
) for name, file in {
    "archive": "smcsock.tar.gz",
    "deb": "smcsock.deb",
}.items()]
