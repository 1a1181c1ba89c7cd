"""Checking a built-in's parameters against their annotations.

The check understands `bool`, `int`, `float`, `str`, `None`, `Literal`, `Sequence`, unions and
`Annotated[type, Rule(...)]`. Any other annotation allows every value.
"""

import functools
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple, TypeAliasType, get_args, get_origin

from harness.errors import HarnessError, suggestion


class Rule(NamedTuple):
    """A test of a parameter's value. In `Annotated`, it only sees values of the right type."""

    allows: Callable[[Any], bool]
    description: str  # completes the sentence "The parameter must be ..."
    names: tuple[str, ...] = ()  # the suggestions for a mistyped name


def at_least(least: int) -> Rule:
    return Rule(lambda value: value >= least, f"a whole number, {least} or more")


def one_of(choices: Iterable[str | int]) -> Rule:
    """Like `Literal`, for choices that are already listed elsewhere, such as a dict's keys."""
    allowed = tuple(choices)

    def allows(value: Any) -> bool:
        # True == 1 and 1.0 == 1, so the type must match too.
        return isinstance(value, str | int) and not isinstance(value, bool) and value in allowed

    names = tuple(choice for choice in allowed if isinstance(choice, str))
    return Rule(allows, f"one of {', '.join(map(repr, allowed))}", names)


type Count = Annotated[int, at_least(0)]
type PositiveInt = Annotated[int, at_least(1)]
type TwoOrMore = Annotated[int, at_least(2)]
type PositiveFloat = Annotated[float, Rule(lambda value: value > 0, "a number above 0")]
type Share = Annotated[float, Rule(lambda value: 0 < value <= 1, "a number above 0 and at most 1")]

_PLAIN = {
    bool: Rule(lambda value: isinstance(value, bool), "True or False"),
    int: Rule(lambda v: isinstance(v, Integral) and not isinstance(v, bool), "a whole number"),
    float: Rule(lambda value: isinstance(value, Real), "a number"),
    str: Rule(lambda value: isinstance(value, str), "text"),
    types.NoneType: Rule(lambda value: value is None, "None"),
}
_ANYTHING = Rule(lambda value: True, "anything")


def check(function: Callable[..., Any], values: Mapping[str, Any]) -> None:
    """Refuse any of `values` that the annotation of its parameter does not allow."""
    rules = _rules(function)
    for name, value in values.items():
        rule = rules.get(name, _ANYTHING)
        if not rule.allows(value):
            hint = suggestion(value, rule.names)
            raise HarnessError(f"{name} must be {rule.description}; got {value!r}.{hint}")


@functools.cache
def _rules(function: Callable[..., Any]) -> dict[str, Rule]:
    return {name: _rule(annotation) for name, annotation in function.__annotations__.items()}


def _rule(annotation: Any) -> Rule:
    if isinstance(annotation, TypeAliasType):
        return _rule(annotation.__value__)
    kind, parts = get_origin(annotation), get_args(annotation)
    if kind is Annotated:
        base, own = _rule(parts[0]), parts[1]
        return own._replace(allows=lambda value: base.allows(value) and own.allows(value))
    if kind is types.UnionType:
        return functools.reduce(_either, map(_rule, parts))
    if kind is Literal:
        return one_of(parts)
    if kind is Sequence:
        item = _rule(parts[0])
        return Rule(
            lambda value: isinstance(value, list | tuple) and all(map(item.allows, value)),
            "a list" if item is _ANYTHING else f"a list (each item {item.description})",
        )
    return _PLAIN.get(annotation, _ANYTHING)


def _either(first: Rule, second: Rule) -> Rule:
    return Rule(
        lambda value: first.allows(value) or second.allows(value),
        f"{first.description}, or {second.description}",
        first.names + second.names,
    )
