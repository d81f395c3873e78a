"""Kafka Connect's and Debezium's decimals and dates, which read alike in every format."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

VARIABLE_SCALE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# PostgreSQL's `infinity` is beyond every date, so these stand in for it.
EARLIEST_MICROSECOND = -62 * 10**15
LATEST_MICROSECOND = 253 * 10**15
_MICROSECOND = timedelta(microseconds=1)
_MICROSECONDS_A_DAY = 86_400_000_000


def decimal_of(unscaled: bytes, scale: int) -> Decimal:
    return Decimal(f"{int.from_bytes(unscaled, 'big', signed=True)}e{-scale}")


def moment_of(microseconds: int) -> datetime:
    clamped = min(max(microseconds, EARLIEST_MICROSECOND), LATEST_MICROSECOND)
    return _EPOCH + clamped * _MICROSECOND


def date_of(days: int) -> date:
    return moment_of(days * _MICROSECONDS_A_DAY).date()
