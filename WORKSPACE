workspace(name = "smcsock")

load("//tools/bazel:deps.bzl", "smcsock_deps")

smcsock_deps()

register_toolchains("//tools/bazel/python:toolchain")
