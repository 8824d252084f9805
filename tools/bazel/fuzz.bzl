"""Fuzz targets that the ordinary build also runs, so that they cannot rot."""

load("@rules_cc//cc:defs.bzl", "cc_test")

def smcsock_fuzzer(name, srcs, deps = [], corpus = [], **kwargs):
    """A test around LLVMFuzzerTestOneInput.

    With --config=fuzz it is a libFuzzer program, which `tools/dev fuzz` runs. Otherwise it is a
    quick test on seeded random inputs.

    Args:
      name: The target, by convention `*_fuzzer`.
      srcs: Sources that define LLVMFuzzerTestOneInput.
      deps: What they need.
      corpus: Optional files of valid input to mutate, in the folder `<name>_corpus`.
      **kwargs: Passed on to cc_test.
    """
    cc_test(
        name = name,
        size = kwargs.pop("size", "small"),
        srcs = srcs,
        args = ["$(location %s)" % file for file in corpus],
        data = corpus + kwargs.pop("data", []),
        linkstatic = True,
        tags = ["fuzzer"] + kwargs.pop("tags", []),
        deps = deps + ["//tools/bazel:fuzz_main"],
        **kwargs
    )
