"""Checking a built-in's parameters against their annotations."""

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple, TypeAliasType, get_args, get_origin

from harness.errors import HarnessError


class Rule(NamedTuple):
    """The values that an annotation allows, and the words for them."""

    allows: Callable[[Any], bool]
    words: str


def at_least(least: int) -> Rule:
    return Rule(lambda value: value >= least, f"{least} or more")


type Count = Annotated[int, at_least(0)]
type PositiveInt = Annotated[int, at_least(1)]
type Share = Annotated[float, Rule(lambda value: 0 < value <= 1, "above 0 and at most 1")]

_PLAIN = {
    bool: Rule(lambda value: isinstance(value, bool), "True or False"),
    int: Rule(lambda v: isinstance(v, Integral) and not isinstance(v, bool), "a whole number"),
    float: Rule(lambda v: isinstance(v, Real) and not isinstance(v, bool), "a number"),
    str: Rule(lambda value: isinstance(value, str), "text"),
    types.NoneType: Rule(lambda value: value is None, "None"),
}
_ANYTHING = Rule(lambda value: True, "anything")


def check(function: Callable[..., Any], values: Mapping[str, Any]) -> None:
    """Refuse any of `values` that the annotation of its parameter does not allow."""
    for name, value in values.items():
        rule = _rule(function.__annotations__.get(name))
        if not rule.allows(value):
            raise HarnessError(f"{name} must be {rule.words}; got {value!r}.")


@functools.cache
def _rule(annotation: Any) -> Rule:
    if isinstance(annotation, TypeAliasType):
        return _rule(annotation.__value__)
    kind, parts = get_origin(annotation), get_args(annotation)
    if kind is Annotated:
        rules = [_rule(parts[0]), *parts[1:]]
        return Rule(lambda v: all(r.allows(v) for r in rules), ", ".join(r.words for r in rules))
    if kind is types.UnionType:
        rules = [_rule(part) for part in parts]
        return Rule(lambda v: any(r.allows(v) for r in rules), ", or ".join(r.words for r in rules))
    if kind is Literal:  # by repr, because 1 == True
        choices = [repr(part) for part in parts]
        return Rule(lambda value: repr(value) in choices, f"one of {', '.join(choices)}")
    if kind is Sequence:
        item = _rule(parts[0])
        return Rule(
            lambda value: isinstance(value, list | tuple) and all(map(item.allows, value)),
            f"a list in which each item is {item.words}",
        )
    return _PLAIN.get(annotation, _ANYTHING)
