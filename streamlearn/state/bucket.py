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

_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")


class BucketStorage:
    """A `Storage`. A failure that may pass is a ConnectionError. Credentials are AWS's own."""

    def __init__(self, address: BucketAddress, endpoint: str | None) -> None:
        endpoint = endpoint or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
        with _as_os_errors():
            self._store = S3Store(
                address.bucket,
                prefix=address.prefix or None,
                config={"endpoint": endpoint} if endpoint else {},
                client_options={"allow_http": True, "timeout": "10m", "read_timeout": "20s"},
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
            )

    def list(self, folder: str) -> list[str]:
        with _as_os_errors():
            found = obstore.list_with_delimiter(self._store, folder or None)
        paths = [*found["common_prefixes"], *(own["path"] for own in found["objects"])]
        return [path.rpartition("/")[2] for path in paths]

    def get(self, name: str) -> bytes:
        with _as_os_errors():
            return obstore.get(self._store, name).bytes().to_bytes()

    def put_if_absent(self, name: str, content: bytes) -> None:
        with _as_os_errors():
            obstore.put(self._store, name, content, mode="create")

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), _as_os_errors():
            obstore.delete(self._store, name)


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
        raise FileExistsError("the name is taken") from None
    except (exceptions.NotFoundError, FileNotFoundError):
        raise FileNotFoundError("it is not there") from None
    except exceptions.BaseError as error:
        text = str(error).partition("\n\nDebug source")[0]
        status = _STATUS.search(text)
        code = _CODE.search(text)
        if status and status[1] in ("301", "400", "401", "403", "404"):
            raise OSError(
                f"the store refuses ({code[1] if code else status[1]}). Check that the bucket "
                "exists, and AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION"
            ) from None
        raise ConnectionError(" ".join(text.split())) from None
