"""An expression, from its text to its values."""

import ast
import warnings
from collections.abc import Callable

import numpy as np

from streamlearn.columnar.series import Series, SeriesType

_LONGEST = 4000


class Expression:
    """Raises ValueError, which points at the place, for text that is not an allowed expression.

    >>> ratio = Expression("amount / usual if usual > 0 else 1")
    >>> columns = {"amount": Series.of_numbers([30, 5]), "usual": Series.of_numbers([10, 0])}
    >>> ratio.fields, ratio.evaluate(columns.__getitem__, 2).tolist()
    (['amount', 'usual'], [3.0, 1.0])
    """

    def __init__(self, text: str) -> None:
        # Here, since pyarrow's compute functions take a while to import.
        from streamlearn.expressions.compiler import Compiler, NotAllowed

        self.text = " ".join(text.strip().splitlines())
        if len(self.text) > _LONGEST:
            raise ValueError(f"an expression may have {_LONGEST} characters")
        compiler = Compiler()
        try:
            with warnings.catch_warnings(action="ignore"):
                self._term = compiler.term(ast.parse(self.text, mode="eval").body)
        except SyntaxError as error:
            raise ValueError(
                self._pointing((error.offset or len(self.text) + 1) - 1, error.msg)
            ) from None
        except NotAllowed as error:
            raise ValueError(self._at(error.node, str(error))) from None
        except (RecursionError, OverflowError):
            raise ValueError(
                "the expression is nested too deep, or holds too large a number"
            ) from None
        if self._term.type == "list":
            raise ValueError(self._pointing(0, 'choose a part, as in split(email, "@")[1]'))
        self._places = compiler.fields
        self.fields = list(compiler.fields)
        """The names that it reads."""
        self.type: SeriesType = "number" if self._term.type == "field" else self._term.type

    def evaluate(self, lookup: Callable[[str], Series], count: int) -> Series:
        """`lookup` gives the `count` values of a field."""
        with np.errstate(all="ignore"):
            values = self._term.compute(lookup, count)
        if values.type == self.type:
            return values
        return Series(self.type, values.numbers(), large=values.large())

    def place_of(self, field: str) -> str:
        """Where a field stands, in words."""
        return f"at character {self._column(self._places[field]) + 1} of `{self.text}`"

    def _column(self, node: ast.expr) -> int:
        return len(self.text.encode()[: node.col_offset].decode())

    def _at(self, node: ast.expr, reason: str) -> str:
        return self._pointing(self._column(node), reason)

    def _pointing(self, column: int, reason: str) -> str:
        return f"at character {column + 1} of `{self.text}`: {reason}"
