"""Free text, and how it is cut into tokens."""

import numpy as np

from streamlearn.columnar.strings import Strings
from streamlearn.columnar.tokens import token_spans
from streamlearn.text.folding import fold


class Text(str):
    """Marks a string in a `raw` record as free text, where a plain string is a category.

    >>> tokenize(Text("Win $5 NOW"))
    ['win', '$', '5', 'now']
    """


def tokenize(text: str) -> list[str]:
    """Case-folded runs of letters and digits. Any other visible character is a token alone."""
    strings = Strings.of([text])
    _, starts, ends = token_spans(strings)
    tokens = Strings.of_spans(strings.data, starts.astype(np.int64), ends.astype(np.int64))
    return [fold(token) for token in tokens.tolist()]
