"""Gives MODULE.bazel the libraries that WORKSPACE takes from installed packages."""

load(":deps.bzl", "SYSTEM_LIBRARIES", "pkg_config")

def _system_libraries_impl(_ctx):
    for name, packages in SYSTEM_LIBRARIES.items():
        pkg_config(name = name, target = name, packages = packages)

system_libraries = module_extension(_system_libraries_impl)
