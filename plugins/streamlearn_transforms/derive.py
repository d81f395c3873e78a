"""Columns that are computed from others."""

from streamlearn import BatchTransform, Derived, Events, Expression, Series


class Derive(BatchTransform):
    """Makes columns from expressions.

    Parameters
    ----------
    columns
        An expression for each new column. One may use those before it.

    Examples
    --------
    >>> Derive({"cents": "amount * 100", "is_large": "cents > 5000"}).gives["is_large"].type
    'flag'
    """

    learns_from_labels = False

    def __init__(self, columns: dict[str, str]) -> None:
        self._expressions: dict[str, Expression] = {}
        reads: dict[str, str] = {}
        for name, text in columns.items():
            try:
                expression = Expression(text)
            except ValueError as error:
                raise ValueError(f"`columns.{name}`: {error}") from None
            for field in expression.fields:
                if field not in self._expressions:
                    reads.setdefault(field, expression.place_of(field))
            self._expressions[name] = expression
        self.reads = reads
        self.gives = {
            name: Derived(parsed.type, parsed.text, reads=tuple(parsed.fields))
            for name, parsed in self._expressions.items()
        }

    def peek(self, events: Events) -> dict[str, Series]:
        made: dict[str, Series] = {}
        for name, expression in self._expressions.items():
            made[name] = expression.evaluate(
                lambda field: made[field] if field in made else events.column(field), len(events)
            )
        return made
