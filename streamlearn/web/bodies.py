"""Reads the records in a request's body."""

import json
import re
from typing import NamedTuple

from starlette.types import Receive

from streamlearn.aliases import Json
from streamlearn.columnar.flatten import Numeral

MOST_RECORDS = 1000
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(parse_int=Numeral, parse_float=Numeral)


class BadBody(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Item(NamedTuple):
    content: bytes
    value: Json


class Body(NamedTuple):
    items: list[Item]
    is_list: bool


async def receive_body(receive: Receive, most_bytes: int) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise BadBody(400, "The request was cut short.")
        body += message.get("body", b"")
        if len(body) > most_bytes:
            raise BadBody(413, f"The body is over {most_bytes} bytes (http.max_body).")
        if not message.get("more_body"):
            return bytes(body)


def split_body(body: bytes) -> Body:
    """Each record keeps its own bytes, so that the pipeline reads what the client wrote."""
    try:
        text = body.decode("utf-8-sig").strip()
        value = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        reason = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise BadBody(400, f"The body is not valid JSON: {reason}.") from None
    except (UnicodeDecodeError, RecursionError):
        raise BadBody(400, "The body is not UTF-8, or is nested too deeply.") from None
    if not isinstance(value, list):
        return Body([Item(text.encode(), value)], is_list=False)
    if len(value) > MOST_RECORDS:
        raise BadBody(413, f"A request may hold {MOST_RECORDS} records.")
    items = []
    end = 0
    for record in value:
        # Past the bracket or the comma, with the space around it.
        start = _past_space(text, _past_space(text, end) + 1)
        end = _DECODER.raw_decode(text, start)[1]
        items.append(Item(text[start:end].encode(), record))
    return Body(items, is_list=True)


def _past_space(text: str, at: int) -> int:
    match = _SPACE.match(text, at)
    return match.end() if match else at
