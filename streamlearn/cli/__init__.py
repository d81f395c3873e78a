"""The command line. Commands import what they need when they run, so that help is instant."""

import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def tune_process() -> None:
    # numpy's BLAS threads spin at import, and nothing here multiplies large matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # Imports make objects that live for good, which the default threshold would keep rescanning.
    gc.set_threshold(500_000, 20, 20)
    # A thread that leaves a kernel would otherwise wait 5 ms to get the interpreter back.
    sys.setswitchinterval(0.0005)
    # glibc would hand each batch's arrays back to the system, and fault them in again for the next.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        # Each thread's arena would keep that much for itself.
        mallopt(_M_ARENA_MAX, 2)


def main() -> None:
    tune_process()
    from streamlearn.cli.app import app
    from streamlearn.contracts.errors import LearnerError, StreamlearnError

    try:
        app(prog_name="streamlearn")
    except StreamlearnError as error:
        import logging

        cause = error.__cause__ if isinstance(error, LearnerError) else None
        logging.getLogger("streamlearn").error("%s", error, exc_info=cause)
        sys.exit(error.exit_code)
    finally:
        gc.freeze()
