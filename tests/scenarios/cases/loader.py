"""Socket calls leave the dynamic loader alone."""

from harness import case, run_alone


@case
def calls_during_dlopen():
    """A plug-in's constructor can wait for a thread that uses sockets."""
    run_alone("loader", "during_dlopen")


@case
def calls_during_dl_iterate_phdr():
    """A thread that is listing the loaded objects can wait for one that uses sockets."""
    run_alone("loader", "during_dl_iterate_phdr")


@case
def dlerror_is_kept():
    """Socket calls neither clear the error of a failed dlopen nor free its text."""
    run_alone("loader", "before_dlerror")
    run_alone("loader", "after_dlerror")
