# The lab itself runs outside Bazel: see README.md.

cc_binary(
    name = "stream",
    testonly = True,
    srcs = ["stream.cc"],
)
