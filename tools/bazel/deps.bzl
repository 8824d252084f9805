"""External repositories. All are made from installed packages, so a build needs no network."""

# Each repository, and the pkg-config packages behind it.
SYSTEM_LIBRARIES = {
    # Compiled Abseil is for tools and tests. The libraries use only its header-only parts, because
    # its archives cannot go into a shared library, and its shared objects take milliseconds to load.
    "absl": ["absl_strings", "absl_str_format", "absl_status", "absl_statusor", "absl_time"],
    "gtest": ["gmock", "gtest_main"],
}

_LIBRARY = """
load("@rules_cc//cc:defs.bzl", "cc_library")
cc_library(name = %r, linkopts = %r, visibility = ["//visibility:public"])
"""

def _files_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)

_files = repository_rule(_files_impl, attrs = {"files": attr.string_dict()})

def _prefer_archive(ctx, flag):
    """Links Abseil in where the system has its archives, so that smcctl runs on other systems."""
    archive = "lib%s.a" % flag[2:]
    if flag.startswith("-labsl_") and ctx.execute(["gcc", "-print-file-name=" + archive]).stdout.startswith("/"):
        return "-l:" + archive
    return flag

def _pkg_config_impl(ctx):
    result = ctx.execute(["pkg-config", "--libs"] + ctx.attr.packages)
    if result.return_code:
        fail(result.stderr)
    flags = [_prefer_archive(ctx, word) for word in result.stdout.strip().split(" ") if word]
    ctx.file("BUILD", _LIBRARY % (ctx.attr.target, flags))

pkg_config = repository_rule(
    _pkg_config_impl,
    attrs = {"packages": attr.string_list(), "target": attr.string()},
    local = True,
)

def _define(rule, name, **attributes):
    if not native.existing_rule(name):
        rule(name = name, **attributes)

def _forwarders(rules):
    return "".join(["def %s(**kw):\n    native.%s(**kw)\n" % (r, r) for r in rules.split(" ")])

def _stand_in(name, package, files):
    _define(_files, name, files = {package + "/" + file: text for file, text in dict(files, BUILD = "").items()})

# buildifier: disable=unnamed-macro
def smcsock_deps():
    """Declares what smcsock needs in a WORKSPACE, unless that already has it."""

    # Bazel would download these rule sets, though it has the rules built in.
    _stand_in("rules_cc", "cc", {"defs.bzl": _forwarders("cc_binary cc_library cc_test cc_toolchain cc_toolchain_suite")})
    _stand_in("rules_java", "java", {"defs.bzl": _forwarders("java_binary java_import java_library java_runtime java_toolchain")})
    _stand_in("rules_python", "python", {"defs.bzl": """
load("@bazel_tools//tools/python:toolchain.bzl", _pair = "py_runtime_pair")
py_runtime_pair = _pair
""" + _forwarders("py_binary py_library py_runtime py_test")})
    _stand_in("rules_shell", "shell", {rule + ".bzl": _forwarders(rule) for rule in ["sh_binary", "sh_test"]})
    _define(_files, "bazel_skylib", files = {"BUILD": "", "bzl_library.bzl": "def bzl_library(**kw): pass"})
    _define(_files, "remote_coverage_tools", files = {"BUILD": """
package(default_visibility = ["//visibility:public"])
filegroup(name = "coverage_report_generator")
filegroup(name = "lcov_merger")
"""})

    for name, packages in SYSTEM_LIBRARIES.items():
        _define(pkg_config, name, target = name, packages = packages)
