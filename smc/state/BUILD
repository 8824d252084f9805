cc_library(
    name = "layout",
    hdrs = ["layout.h"],
    visibility = [
        "//smc:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
)
