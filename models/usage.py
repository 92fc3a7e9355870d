"""Read a server's usage, however it spells or splits it."""

from typing import Any

from planfirst.messages import Usage

_CACHED = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "prompt_cache_hit_tokens",
    "cache_read_input_tokens",
    "cached_tokens",
    "num_cached_tokens",
)
_CACHE_WRITTEN = (
    "prompt_tokens_details.cache_write_tokens",
    "input_tokens_details.cache_write_tokens",
    "cache_creation_input_tokens",
)
_REASONING = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_tokens_details.thinking_tokens",
    "reasoning_tokens",
)
_TOTALS = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "total_tokens")
_FOR_AN_HOUR = "cache_creation.ephemeral_1h_input_tokens"
_KNOWN = frozenset((_FOR_AN_HOUR, *_TOTALS, *_CACHED, *_CACHE_WRITTEN, *_REASONING))

MOST_TOKENS = 20_000_000  # in one call: above any model's context
MOST_DOLLARS = 10_000  # for one call


def read_usage(usage: Any, our_input: int, our_output: int) -> Usage:
    """The server's counts. Ours fill in where it gives none, or a zero that cannot be true."""
    counts = _read_counts(usage)
    # A counter that has wrapped round would empty any budget. Its neighbours are not believed either.
    if max(counts.values(), default=0) > MOST_TOKENS:
        return Usage(our_input, our_output, estimated=True)
    input = _count(counts, "prompt_tokens")
    output = _count(counts, "completion_tokens", "output_tokens")
    cached, written, reasoning = (_count(counts, *names) for names in (_CACHED, _CACHE_WRITTEN, _REASONING))
    if input is None and (input := _count(counts, "input_tokens")) is not None:
        # Anthropic's own spelling leaves the cache out of the input.
        input += counts.get("cache_read_input_tokens", 0) + counts.get("cache_creation_input_tokens", 0)
    if input is not None and (cached or 0) > input:
        input += cached or 0

    total = _count(counts, "total_tokens")
    if total and input and total > input + (output or 0):
        # Gemini and xAI bill reasoning in the total, but leave it out of the completion.
        if reasoning is None and output is not None:
            reasoning = total - input - output
        output = total - input
    elif reasoning and reasoning > (output or 0):
        output = (output or 0) + reasoning
    elif total and output and not input:
        input = total - output

    output_is_known = output is not None and (output > 0 or our_output == 0)
    return Usage(
        input=input or our_input,
        output=output if output is not None and output_is_known else our_output,
        cached=cached if cached is None else min(cached, input or our_input),
        reasoning=reasoning,
        cache_written=min(written or 0, max(0, (input or our_input) - (cached or 0))),
        estimated=not (input and output_is_known),
        cache_written_for_an_hour=min(counts.get(_FOR_AN_HOUR, 0), written or 0),
    )


def read_charge(usage: Any) -> float | None:
    """OpenRouter's charge, in dollars. With the user's own provider key, that provider bills the rest."""
    if not isinstance(usage, dict) or not _is_dollars(usage.get("cost")):
        return None
    if not usage.get("is_byok"):
        return float(usage["cost"])
    details = usage.get("cost_details")
    upstream = details.get("upstream_inference_cost") if isinstance(details, dict) else None
    return float(usage["cost"] + upstream) if _is_dollars(upstream) else None


def _is_dollars(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < MOST_DOLLARS


def _read_counts(usage: Any, prefix: str = "") -> dict[str, int]:
    """Each count that we know, by its dotted name. Some servers write one as text, or as 12.0."""
    counts: dict[str, int] = {}
    for key, value in usage.items() if isinstance(usage, dict) else ():
        name = f"{prefix}{key}"
        if name not in _KNOWN:
            counts |= {} if prefix else _read_counts(value, f"{name}.")
        elif isinstance(value, int | float) and value > MOST_TOKENS:
            counts[name] = MOST_TOKENS + 1
        elif (digits := str(value).removesuffix(".0")).isdecimal():
            counts[name] = int(digits[:20])
    return counts


def _count(counts: dict[str, int], *names: str) -> int | None:
    return max((counts[name] for name in names if name in counts), default=None)
