"""Running a case in a forked process, so that a crash or a hang fails one test and no more."""

import ctypes
import faulthandler
import functools
import os
import resource
import signal
import sys
import traceback
import warnings
from pathlib import Path

MIB = 2**20
_PR_SET_THP_DISABLE = 41


def memory_use():
    """This process's address space and resident memory, in bytes."""
    pages = Path("/proc/self/statm").read_text().split()
    return int(pages[0]) * resource.getpagesize(), int(pages[1]) * resource.getpagesize()


def anonymous_memory():
    """Resident bytes but for those of files, which the system drops and fetches as it likes."""
    _, resident, shared = map(int, Path("/proc/self/statm").read_text().split()[:3])
    return (resident - shared) * resource.getpagesize()


def forbid_huge_pages():
    """Linux merges pages in the background, which adds megabytes that nobody allocated."""
    assert ctypes.CDLL(None).prctl(_PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def cap_address_space(more):
    hard_limit = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (memory_use()[0] + more, hard_limit))


def exit_code(work, seconds=60):
    """0 if `work()` returned, 1 if it raised, or the negated signal that killed it."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code = 1
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.enable(2)
        faulthandler.register(signal.SIGALRM, 2, chain=True)
        signal.alarm(seconds)
        work()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(code)


def isolated(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        code = exit_code(lambda: test(*arguments, **keywords))
        assert code == 0, signal.strsignal(-code) if code < 0 else "see the captured stderr"

    return run
