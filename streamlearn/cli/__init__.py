"""The command line. Commands import what they need when they run, so that help is instant."""

import gc
import os
import sys


def main() -> None:
    # numpy's BLAS threads spin at import, and nothing here multiplies large matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make objects that live for good, which the default threshold would keep rescanning.
    gc.set_threshold(200_000, 20, 20)
    from streamlearn.cli.commands import app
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
