"""Code that binds straight to libc shares a socket with the rest of the program."""

import os

from harness import SLOWDOWN, case, helper_path, run_alone, skip


def run(scenario, **options):
    if SLOWDOWN > 1:
        skip("a library built with a sanitizer does not wrap the loader")
    run_alone("bindings", scenario, **options)


@case
def deep_binding():
    """A plug-in opened with RTLD_DEEPBIND, as PHP's are, keeps its order and is accelerated."""
    run("deep_binding")


@case
def libc_handle():
    """So do functions that dlsym finds in a handle of libc."""
    run("libc_handle")


@case
def by_version():
    """So do functions that dlvsym finds."""
    run("by_version")


@case
def next_from_plugin():
    """So do functions that a plug-in finds with RTLD_NEXT."""
    run("next_from_plugin")


@case
def callers_are_kept():
    """$ORIGIN and RTLD_NEXT are those of whoever calls the loader."""
    run("callers_are_kept")


@case
def other_namespace():
    """A plug-in with a libc of its own, from dlmopen, keeps its order."""
    run("other_namespace")


@case
def other_preload():
    """A deeply bound plug-in keeps its order when a later preload wraps write too."""
    chain = f"{os.environ.get('LD_PRELOAD', '')} {helper_path('library_write_counter')}"
    run("other_preload", env=os.environ | {"LD_PRELOAD": chain})
