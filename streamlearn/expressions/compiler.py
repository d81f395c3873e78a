"""Turns a syntax tree into column operations, and refuses whatever is not on the list."""

import ast
import functools
import zoneinfo
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamlearn.columnar.series import LARGEST_EXACT, Series
from streamlearn.columnar.strings import Strings
from streamlearn.expressions import operations
from streamlearn.expressions.operations import ARITHMETIC, FUNCTIONS, ORDERINGS, ValueType
from streamlearn.text.wording import suggest

Lookup = Callable[[str], Series]
_WORDS = {"true": True, "false": False, "null": None}


class Term(NamedTuple):
    type: ValueType
    compute: Callable[[Lookup, int], Series]


class NotAllowed(ValueError):
    def __init__(self, node: ast.expr, reason: str) -> None:
        super().__init__(reason)
        self.node = node


def _applied(kind: ValueType, operation: Callable[..., Series], *terms: Term) -> Term:
    return Term(
        kind, lambda lookup, count: operation(*(term.compute(lookup, count) for term in terms))
    )


def _constant(value: str | float | bool | None) -> Term:
    if isinstance(value, str):
        texts = Strings.of([value])
        return Term(
            "category", lambda _, count: Series("category", None, texts, np.zeros(count, np.int64))
        )
    number = np.nan if value is None else float(value)
    if isinstance(value, bool):
        return Term("flag", lambda _, count: Series.of_flags(np.full(count, number)))
    if isinstance(value, int) and value >= LARGEST_EXACT:
        return Term(
            "number",
            lambda _, count: Series(
                "number", np.full(count, number), large=dict.fromkeys(range(count), value)
            ),
        )
    return Term(
        "field" if value is None else "number",
        lambda _, count: Series.of_numbers(np.full(count, number)),
    )


def _common_type(terms: list[Term]) -> ValueType:
    types = {term.type for term in terms}
    return (
        "category"
        if types & {"category", "list"}
        else "flag"
        if types - {"field"} == {"flag"}
        else "number"
    )


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_none(node: ast.expr) -> bool:
    return ast.unparse(node) in ("None", "null")


def _time_zone(node: ast.expr) -> str:
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        raise NotAllowed(node, 'write a time zone in quotes, such as "Europe/Paris"')
    zones = {zone.lower(): zone for zone in sorted(zoneinfo.available_timezones())}
    if (zone := zones.get(node.value.strip().lower())) is None:
        hint = suggest(node.value, zones.values()).rstrip(".")
        raise NotAllowed(node, f"there is no time zone {node.value!r}. {hint}")
    return zone


class Compiler:
    def __init__(self) -> None:
        self.fields: dict[str, ast.expr] = {}
        """Each name that is read, with where it first stands."""

    def term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=str() | int() | float() | None as value):
                return _constant(value)
            case ast.Name(id=word) if word in _WORDS:
                return _constant(_WORDS[word])
            case ast.Name() | ast.Attribute():
                return self._field(self._dotted(node), node)
            case ast.BinOp() if type(node.op) in ARITHMETIC:
                operation = functools.partial(operations.calculated, ARITHMETIC[type(node.op)])
                return _applied(
                    "number", operation, self.number(node.left), self.number(node.right)
                )
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                sign = np.negative if isinstance(node.op, ast.USub) else np.positive
                return _applied(
                    "number",
                    functools.partial(operations.calculated, sign),
                    self.number(node.operand),
                )
            case ast.UnaryOp(op=ast.Not()):
                return _applied("flag", operations.negated, self.number(node.operand))
            case ast.BoolOp():
                combine = operations.all_of if isinstance(node.op, ast.And) else operations.any_of
                return _applied("flag", combine, *map(self.number, node.values))
            case ast.Compare():
                pairs = zip(
                    [node.left, *node.comparators], node.ops, node.comparators, strict=False
                )
                return _applied(
                    "flag", operations.all_of, *(self._comparison(*pair) for pair in pairs)
                )
            case ast.IfExp():
                branches = [self.term(node.body), self.term(node.orelse)]
                kind = _common_type(branches)
                return _applied(
                    kind,
                    functools.partial(operations.chosen, kind),
                    self.number(node.test),
                    *branches,
                )
            case ast.Subscript(value=ast.Call(func=ast.Name(id="split"), args=[_, _]) as call):
                return self._split(call, [*call.args, node.slice])
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(name, node)
        raise NotAllowed(
            node,
            "this is not allowed. Use arithmetic, comparisons, and, or, not, in, if-else and the "
            "listed functions",
        )

    def number(self, node: ast.expr) -> Term:
        term = self.term(node)
        if term.type in ("category", "list"):
            raise NotAllowed(node, "this is text, where a number or a condition is needed")
        return term

    def _dotted(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):
            return node.id
        if isinstance(node, ast.Attribute) and not node.attr.startswith("__"):
            return f"{self._dotted(node.value)}.{node.attr}"
        raise NotAllowed(
            node, "this is not allowed. A dot may only join the parts of a field's name"
        )

    def _field(self, name: str, node: ast.expr) -> Term:
        self.fields.setdefault(name, node)
        return Term("field", lambda lookup, _: lookup(name))

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Term:
        if type(operator) in ORDERINGS:
            operation = functools.partial(operations.compared, ORDERINGS[type(operator)])
            return _applied("flag", operation, self.number(left), self.number(right))
        if isinstance(operator, ast.In | ast.NotIn):
            term = self._membership(left, right)
        elif _is_none(right):
            term = _applied("flag", operations.is_missing, self.term(left))
        elif isinstance(operator, ast.Is | ast.IsNot):
            raise NotAllowed(right, "only None may follow `is`. Use ==")
        else:
            term = self._equality(left, right)
        is_negative = isinstance(operator, ast.NotIn | ast.NotEq | ast.IsNot)
        return _applied("flag", operations.negated, term) if is_negative else term

    def _equality(self, left: ast.expr, right: ast.expr) -> Term:
        terms = self.term(left), self.term(right)
        types = {term.type for term in terms}
        if "category" in types:
            return _applied("flag", operations.same_text, *terms)
        if types == {"field"}:
            return _applied("flag", operations.same_value, *terms)
        return _applied("flag", functools.partial(operations.compared, np.equal), *terms)

    def _membership(self, left: ast.expr, right: ast.expr) -> Term:
        if isinstance(right, ast.List | ast.Tuple | ast.Set) and right.elts:
            return _applied(
                "flag", operations.any_of, *(self._equality(left, item) for item in right.elts)
            )
        if not _is_text(left):
            raise NotAllowed(right, 'write `x in [1, 2]`, or `"word" in field`')
        return _applied("flag", operations.holds, self.term(right), self.term(left))

    def _split(self, node: ast.Call, arguments: list[ast.expr]) -> Term:
        match arguments:
            case [text, ast.Constant(value=str() as separator)] if separator:
                operation = functools.partial(operations.split, separator)
                return _applied("list", operation, self.term(text))
            case [text, ast.Constant(value=str() as separator), place] if separator:
                if (number := ast.unparse(place)).removeprefix("-").isdecimal():
                    operation = functools.partial(operations.split_part, separator, int(number))
                    return _applied("category", operation, self.term(text))
        raise NotAllowed(node, 'write split(email, "@")[1], with the separator in quotes')

    def _call(self, name: str, node: ast.Call) -> Term:
        match name, node.args:
            case "col", [ast.Constant(value=str() as field)]:
                return self._field(field, node)
            case "col", _:
                raise NotAllowed(node, "col takes one name, in quotes")
            case "coalesce", [_, _, *_]:
                terms = list(map(self.term, node.args))
                kind = _common_type(terms)
                return _applied(kind, functools.partial(operations.first_present, kind), *terms)
            case "coalesce", _:
                raise NotAllowed(node, "coalesce takes two or more values")
            case "split", _:
                return self._split(node, node.args)
            case "hour" | "weekday", [time, *zone] if len(zone) < 2:
                part = operations.hour if name == "hour" else operations.weekday
                in_zone = functools.partial(part, _time_zone(zone[0]) if zone else None)
                return _applied("number", in_zone, self.number(time))
            case "hour" | "weekday", _:
                raise NotAllowed(node, f"{name} cannot take {len(node.args)} values")
        if name not in FUNCTIONS:
            hint = suggest(
                name, [*FUNCTIONS, "coalesce", "col", "split", "hour", "weekday"]
            ).rstrip(".")
            raise NotAllowed(node, f"there is no function {name!r}. {hint}")
        function = FUNCTIONS[name]
        if not function.fewest <= len(node.args) <= function.most:
            raise NotAllowed(node, f"{name} cannot take {len(node.args)} values")
        if function.takes == "a text to look for" and not _is_text(node.args[1]):
            raise NotAllowed(node.args[1], f"{name} looks for a text in quotes")
        read = self.number if function.takes == "numbers" else self.term
        return _applied(function.gives, function.compute, *map(read, node.args))
