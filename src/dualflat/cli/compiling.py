"""dualflat compile"""

import errno
import logging
import time

from dualflat.cli import messages
from dualflat.engine import precompiling


def compile_kernels(jobs: int) -> None:
    logging.getLogger("dualflat.compiling").setLevel(logging.WARNING)  # the user knows
    start, count, folders, processor = time.monotonic(), 0, set(), ""
    with messages.working("compiling"):
        for built in precompiling.build_all(precompiling.modules_with_kernels(), jobs):
            if built.folder is None:
                raise PermissionError(
                    errno.EACCES, "no folder can hold the cache; set NUMBA_CACHE_DIR to one"
                )
            count, processor = count + built.n_kernels, built.processor
            folders.add(built.folder)
    seconds = time.monotonic() - start
    messages.say(
        [f"{count} kernels are ready for the processor {processor}, after {seconds:.0f} s."]
    )
    messages.say(["They are cached in:", *(f"  {folder}" for folder in sorted(folders))])
