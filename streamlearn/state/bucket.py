"""Checkpoints in S3, or in any store that speaks its protocol and has conditional writes."""

import contextlib
import os
import re
from collections.abc import Iterator
from datetime import timedelta

import obstore
from obstore import exceptions
from obstore.store import S3Store

from streamlearn.config.operation import BucketAddress
from streamlearn.contracts.errors import ConfigError

_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")
_PASSING_CODES = ("RequestTimeout", "RequestTimeoutException", "PriorRequestNotComplete")
_PATIENCE_SECONDS = 20
_SLOWEST_BYTES_A_SECOND = 100_000


class BucketStorage:
    """A `Storage`. A failure that may pass is a ConnectionError. Credentials are AWS's own."""

    def __init__(self, address: BucketAddress, endpoint: str | None) -> None:
        self._address = address
        self._endpoint = (
            endpoint or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
        )
        if os.getenv("AWS_PROFILE") and not os.getenv("AWS_ACCESS_KEY_ID"):
            raise ConfigError(
                "AWS_PROFILE is set, but profiles are not read. Unset it to use the machine's "
                "role, or set its keys with `aws configure export-credentials --format env`."
            )
        self._store = self._store_that_waits(_PATIENCE_SECONDS)

    def _store_that_waits(self, seconds: int) -> S3Store:
        """Nothing is read until a body has been sent, so this wait also limits an upload."""
        with _as_os_errors():
            return S3Store(
                self._address.bucket,
                prefix=self._address.prefix or None,
                config={"endpoint": self._endpoint} if self._endpoint else {},
                client_options={
                    "allow_http": True,
                    "timeout": f"{600 + seconds}s",
                    "read_timeout": f"{seconds}s",
                },
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
            )

    def list(self, folder: str) -> list[str]:
        with _as_os_errors():
            listing = obstore.list_with_delimiter(self._store, folder or None)
        paths = [*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])]
        return [path.rpartition("/")[2] for path in paths]

    def get(self, name: str) -> bytes:
        with _as_os_errors():
            return obstore.get(self._store, name).bytes().to_bytes()

    def put_if_absent(self, name: str, content: bytes) -> None:
        sending = len(content) // _SLOWEST_BYTES_A_SECOND
        is_large = sending > _PATIENCE_SECONDS // 2
        store = self._store_that_waits(_PATIENCE_SECONDS + sending) if is_large else self._store
        with _as_os_errors():
            obstore.put(store, name, content, mode="create")

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), _as_os_errors():
            obstore.delete(self._store, name)


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (exceptions.AlreadyExistsError, exceptions.PreconditionError) as error:
        # Only a 412 says that the object exists. The library raises the same for a 409.
        if "409" in _STATUS.findall(str(error)):
            raise ConnectionError("another request for the name got in the way") from None
        raise FileExistsError("the name is taken") from None
    except (exceptions.NotFoundError, FileNotFoundError):
        raise FileNotFoundError("it is not there") from None
    except exceptions.BaseError as error:
        text = str(error).partition("\n\nDebug source")[0]
        status = _STATUS.search(text)
        code = _CODE.search(text)
        may_pass = code is not None and code[1] in _PASSING_CODES
        if status and status[1] in ("301", "400", "401", "403", "404") and not may_pass:
            raise OSError(
                f"the store refuses ({code[1] if code else status[1]}). Check that the bucket "
                "exists, and AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION"
            ) from None
        raise ConnectionError(" ".join(text.split())) from None
