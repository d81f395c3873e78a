"""Where logs go."""

import logging
import sys

from streamlearn.runtime.logs import JsonFormatter, TextFormatter


class _ToStderr(logging.Handler):
    """Looks the stream up each time, since the progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def set_up_logs(as_json: bool = False, quiet: bool = False) -> None:
    handler = _ToStderr()
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamlearn").setLevel(logging.WARNING if quiet else logging.INFO)
    # The clients log each retry. What matters of that reaches the user through our own messages.
    logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)
