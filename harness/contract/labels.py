"""A method's label: its name and parameters, as text."""

import ast
from collections.abc import Mapping
from typing import Any

from harness.errors import HarnessError

# These tell a user's method from a built-in of the same name. Only USER appears in labels.
USER, BUILT_IN = "user:", "builtin:"


def is_literal(value: Any) -> bool:
    try:
        ast.literal_eval(repr(value))
    except SyntaxError, ValueError:
        return False
    return True


def label(name: str, params: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{key}={params[key]!r}" for key in sorted(params))
    return f"{name}({listed})" if listed else name


def split_alias(text: str) -> tuple[str | None, str]:
    """Split `label=method(...)`."""
    alias, equals, rest = text.partition("=")
    if not equals or ("(" in alias and ")" not in alias):
        return None, text
    if not (alias.strip() and rest.strip()):
        raise HarnessError(
            f'Cannot read the method {text!r}. Write it like "ours=ets(box_cox=True)".'
        )
    return alias.strip(), rest.strip()


def parse(text: str) -> tuple[str, dict[str, Any]]:
    """Split `name(param=value, ...)`, whose values are Python literals."""
    if "(" not in text:
        return text.strip(), {}
    prefix = next((each for each in (USER, BUILT_IN) if text.strip().startswith(each)), "")
    try:
        match ast.parse(text.strip().removeprefix(prefix), mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
                params = {k.arg: ast.literal_eval(k.value) for k in keywords if k.arg}
                if len(params) == len(keywords):
                    return prefix + name, params
    except SyntaxError, ValueError, TypeError:
        pass
    raise HarnessError(
        f"Cannot read the method {text!r}. Name each parameter once and give it a literal value, "
        "with text in quotes: \"bagged_ets(members=30, combine='mean')\"."
    )
