"""External repositories. All are made from installed packages, so a build needs no network."""

def _files_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)

_files = repository_rule(_files_impl, attrs = {"files": attr.string_dict()})

def _pkg_config_impl(ctx):
    result = ctx.execute(["pkg-config", "--libs"] + ctx.attr.packages)
    if result.return_code:
        fail(result.stderr)
    flags = [word for word in result.stdout.strip().split(" ") if word]
    ctx.file("BUILD", "cc_library(name = %r, linkopts = %r, visibility = ['//visibility:public'])" %
                      (ctx.name, flags))

_pkg_config = repository_rule(_pkg_config_impl, attrs = {"packages": attr.string_list()}, local = True)

def _define(rule, name, **attributes):
    if not native.existing_rule(name):
        rule(name = name, **attributes)

def _forward_to_native(name, package, rules):
    text = "".join(["def %s(**kw):\n    native.%s(**kw)\n" % (r, r) for r in rules.split(" ")])
    _define(_files, name, files = {package + "/BUILD": "", package + "/defs.bzl": text})

# buildifier: disable=unnamed-macro
def smcsock_deps():
    """Declares what smcsock needs, unless the workspace already has it."""

    # Bazel would download these rule sets even though only native rules are used.
    _forward_to_native("rules_cc", "cc", "cc_binary cc_library cc_test cc_toolchain cc_toolchain_suite")
    _forward_to_native("rules_java", "java", "java_binary java_import java_library java_runtime java_toolchain")
    _forward_to_native("rules_python", "python", "py_binary py_library py_runtime py_test")
    _define(_files, "bazel_skylib", files = {"BUILD": "", "bzl_library.bzl": "def bzl_library(**kw): pass"})
    _define(_files, "remote_coverage_tools", files = {"BUILD": """
package(default_visibility = ["//visibility:public"])
filegroup(name = "coverage_report_generator")
filegroup(name = "lcov_merger")
"""})

    _define(_pkg_config, "gtest", packages = ["gmock", "gtest_main"])

    # Compiled Abseil is for tools and tests. The libraries use only its header-only parts, because
    # loading its shared objects would add milliseconds to the start of every preloaded process.
    _define(_pkg_config, "absl", packages = ["absl_strings", "absl_str_format", "absl_status", "absl_statusor", "absl_time"])
