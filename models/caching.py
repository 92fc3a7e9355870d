"""How each model's prompt cache works. The shortest prefixes are from litellm's model data and the providers' SDKs."""

import re
from dataclasses import dataclass
from typing import Literal, TypeVar

T = TypeVar("T")

# The field that asks for a prefix to be cached.
CacheMark = Literal["cache_control", "prompt_cache_breakpoint"]

ASSUMED_SHORTEST_PREFIX = 1024
ASSUMED_HIT_RATE = 0.5

# In each table, the first pattern that a model's name holds decides. OpenRouter writes 4.5 where Anthropic writes 4-5.
_SHORTEST_PREFIXES = {
    r"claude-(haiku-4.5|opus-4.[56])": 4096,
    r"claude-opus-4.7": 2048,
    r"claude-(opus-5|(haiku|sonnet)-5.[5-9](?!\d)|fable-5|mythos-5)": 512,
    r"claude-(sonnet-4.[56]|sonnet-5|opus-4.8)": 1024,
    r"gemini-(3\.1-pro|3\.[5-9]-flash(?!-lite)|4-)": 4096,
    r"gemini-2\.5-pro": 2048,
    r"gpt-[4-6]": 1024,
    r"(^|openrouter/)deepseek/": 64,
}
_MEASURED_HIT_RATES = {r"gpt-[4-9]": 0.8, r"gemini": 0.5}  # on recorded conversations
_ASSUMED_HIT_RATES = {r"claude": 0.9, r"^deepseek/": 0.8}
_MARKS: dict[str, CacheMark] = {r"claude": "cache_control", r"gpt-(5\.[6-9]|[6-9])(?!\d)": "prompt_cache_breakpoint"}


@dataclass(frozen=True)
class CacheRules:
    shortest_prefix: int  # tokens. A shorter one is never cached
    prefix_is_assumed: bool
    hit_rate: float  # the share of cacheable input that is really read from the cache
    hit_rate_is_assumed: bool
    mark: CacheMark | None  # None if caching need not be asked for


def cache_rules(model_name: str) -> CacheRules:
    shortest, measured = _look_up(_SHORTEST_PREFIXES, model_name), _look_up(_MEASURED_HIT_RATES, model_name)
    return CacheRules(
        shortest or ASSUMED_SHORTEST_PREFIX,
        shortest is None,
        measured or _look_up(_ASSUMED_HIT_RATES, model_name) or ASSUMED_HIT_RATE,
        measured is None,
        _look_up(_MARKS, model_name),
    )


def _look_up(table: dict[str, T], model_name: str) -> T | None:
    return next((value for pattern, value in table.items() if re.search(pattern, model_name.lower())), None)
