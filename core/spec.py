"""Specs such as `react:final_guess=false`: a name, and options that are a function's keyword-only parameters."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from planfirst.errors import InputError, unknown

# Splitting only where `key=` follows lets `ollama/qwen3:8b` and `C:\data` through.
_BEFORE_OPTION = re.compile(r":(?=[A-Za-z_][\w-]*=)")


def split_spec(spec: str) -> tuple[str, dict[str, str]]:
    name, *pairs = _BEFORE_OPTION.split(spec.strip())
    options: dict[str, str] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        key = key.replace("-", "_")
        if key in options:
            raise InputError(f"{spec!r} sets {key} twice. Keep one.")
        options[key] = value
    return name, options


def options_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters
    return {name: p for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}


def summary_of(function: Callable[..., Any]) -> str:
    """Its docstring's first paragraph, which is written for users."""
    return " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())


def read_options(owner: str, function: Callable[..., Any], options: Mapping[str, str]) -> dict[str, Any]:
    """Options typed as text, converted to the types that `function` declares. Lists are joined by `+`."""
    known = options_of(function)
    for name, parameter in known.items():
        if parameter.default is parameter.empty and name not in options:
            raise InputError(f"{owner} needs the option {name}. Write {owner}:{name}=...")
    hints = get_type_hints(function, include_extras=True) if options else {}
    values = {}
    for name, text in options.items():
        if name not in known:
            raise unknown(f"{owner} option", name, known)
        hint = hints.get(name, Any if known[name].default is None else type(known[name].default))
        is_list = any(get_origin(choice) is tuple for choice in (hint, *get_args(hint)))
        try:
            values[name] = TypeAdapter(hint).validate_python(text.split("+") if is_list else text)
        except ValidationError as error:
            raise InputError(f"{owner}: {name}={text} is not valid. {error.errors()[0]['msg']}.") from None
    return values


def flag_name(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"
