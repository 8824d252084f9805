exports_files([
    "smcsock.h",
    "smcsock.hpp",
])

cc_library(
    name = "headers",
    hdrs = [
        "smcsock.h",
        "smcsock.hpp",
    ],
    strip_include_prefix = "/smc/api",
    visibility = ["//:__subpackages__"],
)
