"""Which of a client's errors waiting cannot cure, by their type and code."""

_PERMISSIONS = "Check this user's permissions."
_TOO_LARGE = "Lower the sink's `max_bytes` to the topic's max.message.bytes."
LOGIN_ADVICE = "Check `username`, `password` and `mechanism`, or `oauth`, under `security`."
# What to try, by the protocol's error code. librdkafka's own codes are negative.
_LASTING = {
    10: _TOO_LARGE,
    17: "Check the topic's name.",
    18: _TOO_LARGE,
    23: "Another program uses this group. Give `group` a name of its own.",
    24: "Check `group`.",
    26: (
        "Set `session_timeout` within the broker's group.min.session.timeout.ms and "
        "group.max.session.timeout.ms."
    ),
    29: _PERMISSIONS,
    30: _PERMISSIONS,
    31: _PERMISSIONS,
    33: LOGIN_ADVICE,
    35: "The broker is too old.",
    37: "Create the topic yourself.",
    38: "Create the topic yourself.",
    40: "Create the topic yourself.",
    43: "The topic's message format is too old.",
    44: "The cluster's policy forbids it.",
    50: "The broker's transaction.max.timeout.ms is too low.",
    53: _PERMISSIONS,
    58: LOGIN_ADVICE,
    76: "The broker does not support this compression.",
    81: "The group is full: run fewer workers.",
    87: "A compacted topic needs a key on every message.",
    -165: "The broker is too old.",
    -186: "Check the source's options, such as `session_timeout`.",
}
# kafka-python's own errors have no code.
_CODE_OF_TYPE = {
    "KafkaConfigurationError": -186,
    "IncompatibleBrokerVersion": 35,
    "UnsupportedCodecError": 76,
}


def is_a_clients(error: BaseException) -> bool:
    return isinstance(error, OSError) or type(error).__module__.partition(".")[0] in (
        "kafka",
        "cimpl",
    )


def remedy_for(error: BaseException) -> str | None:
    """What to try, if this error lasts."""
    if isinstance(error, OSError):
        return None
    if error.args and hasattr(error.args[0], "code"):
        return _LASTING.get(error.args[0].code())
    return _LASTING.get(_CODE_OF_TYPE.get(type(error).__name__) or getattr(error, "errno", 0))
