"""An audit's sentences and tables, for the terminal and the page alike."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from planfirst.experiments.audit.cache import Cause
from planfirst.experiments.audit.findings import Findings
from planfirst.experiments.audit.savings import RESULTS_KEPT, WORTH_A_SWITCH, Change, Range, Saving
from planfirst.experiments.audit.shapes import Shape, Stage
from planfirst.experiments.audit.tool_use import ToolUse
from planfirst.experiments.report.figures import NONE, UNKNOWN, dollars, percent, seconds
from planfirst.experiments.report.table import Table
from planfirst.util.text import plural

CHANGES: dict[Change, str] = {
    "parallel": "parallel calls",
    "plan": "planning first",
    "script": "one script",
    "cache": "a better cache",
    "tools": "dropping unused tools",
    "results": "hiding old results",
    "model": "another model",
}
# Each names the low end of its range, and then the high end.
ASSUMPTIONS: dict[Change, str] = {
    "parallel": "only independent reads are joined, or all independent calls",
    "plan": "a model call makes each choice and 1 plan in 4 is redone, or neither",
    "script": "the same; and outside a conversation it prints all of its results, or a quarter",
    "cache": "the provider's usual hit rate, or every hit",
    "tools": "some turn out to be needed, or none is",
    "results": f"the last {RESULTS_KEPT[0]} rounds of results are kept, or the last {RESULTS_KEPT[1]}",
    "model": "the same calls, in 30% more tokens or 10% fewer",
}
SOURCES = {
    "unrecorded": "text that was not recorded",
    "tools": "tool definitions",
    "instructions": "instructions",
    "examples": "worked examples",
    "history": "history",
    "results": "tool results",
    "output": "output",
}
_CAUSES: dict[Cause, str] = {
    "time": "a time in the system prompt",
    "instructions": "a change in the system prompt",
    "tools": "a change in the tools, or in their order",
    "history": "a history that is trimmed or rewritten",
    "intact": "the server's own misses, on prompts that had not changed",
}
_AGENTS: dict[Change, str] = {
    "plan": "tool-calling,rewoo,code-plan",
    "script": "tool-calling,code-plan,rewoo",
    "model": "tool-calling",
    "results": f"tool-calling,tool-calling:keep_last={RESULTS_KEPT[1]}",
}
_TURN_CONTENT_ON = (
    "With OpenTelemetry, set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY; "
    "with other tracers, stop hiding inputs and outputs."
)
_ASSUMES = "what the low end assumes, or the high end"
_TRIAL_SIZE = 100  # conversations
_LONGEST_NAME = 48
_MOST_NAMES = 6


def what_was_read(found: Findings) -> Iterator[str]:
    totals = found.totals
    files = ", ".join(f"{plural(count, 'file')} ({format})" for format, count in found.files.items())
    skipped = f" Skipped {'; '.join(map(str, found.skipped))}." if found.skipped else ""
    tool_calls = "no record of tools" if totals.tool_calls is None else plural(totals.tool_calls, "tool call")
    yield (
        f"Read {files}: {plural(totals.conversations, 'conversation')}, {plural(totals.model_calls, 'model call')} "
        f"and {tool_calls}.{skipped}"
    )
    if totals.calls_without_content:
        calls = _some_calls(totals.calls_without_content, totals.model_calls)
        yield f"{calls} no messages, so only their counts are known. {_TURN_CONTENT_ON}"
    if totals.calls_without_usage:
        calls = _some_calls(totals.calls_without_usage, totals.model_calls)
        yield f"{calls} no token counts. Totals leave those out; shares and savings estimate them from their text."


def _some_calls(count: int, of: int) -> str:
    if count == of:
        return "The model calls have"
    return f"{plural(count, 'model call')} {'has' if count == 1 else 'have'}"


def spending(found: Findings) -> str:
    totals = found.totals
    unpriced = [model.name or "a model with no name" for model in found.models if model.price is None]
    no_price = f" No price is known for {_some(unpriced)}: give --price or --price-as." if unpriced else ""
    estimate = sum(source.tokens for source in found.sources)
    if not estimate:
        return "No tokens were recorded."
    if totals.input_tokens is None:
        tokens, cost = f"About {estimate:,} tokens, by an estimate", found.whole_cost_usd
    else:
        cached = "" if totals.cached_tokens is None else f" ({totals.cached_tokens:,} cached)"
        tokens, cost = f"{totals.input_tokens:,} tokens in{cached} and {totals.output_tokens:,} out", totals.cost_usd
    if cost is None:
        return f"{tokens}.{no_price}"
    clauses = [f"{tokens}: {dollars(cost)}"]
    if totals.input_tokens and totals.calls_without_usage and found.whole_cost_usd:
        clauses.append(f"or about {dollars(found.whole_cost_usd)} with the calls that have no counts")
    if found.is_a_what_if:
        clauses.append(f"if the model were {found.price_as}")
    if found.cache.read_tokens is None and found.cache.possible_tokens:
        clauses.append("with no discount for a cache")
    return f"{', '.join(clauses)}."


def source_shares(found: Findings) -> dict[str, float]:
    """Of the dollars, or of the tokens where there is no price. By the source's name, the largest first."""
    amounts = {each.name: each.cost_usd if _is_priced(found) else each.tokens for each in found.sources}
    whole = sum(amount or 0 for amount in amounts.values())
    shares = {name: amount / whole for name, amount in amounts.items() if amount and amount >= whole / 1000}
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def sources(found: Findings) -> str:
    shares = ", ".join(f"{SOURCES[name]} {percent(share)}" for name, share in source_shares(found).items())
    return f"Of the {_measure(found)}: {shares or 'nothing is known'}."


def cache(found: Findings) -> str:
    use, input = found.cache, found.cache.input_tokens or 1
    got = "Cache hits were not recorded."
    if use.read_tokens is not None:
        got = f"The cache served {percent(use.read_tokens / input)} of the input."
    if found.totals.calls_without_content == found.totals.model_calls:
        return got
    if not use.possible_tokens:
        return f"{got} No two calls in five minutes shared a prefix that is long enough to be cached."
    sentence = f"{got} {percent(use.possible_tokens / input)} of the input could have been cached."
    if not use.misses:
        return sentence
    dearest = use.misses[0]
    change = f": “{dearest.before}” became “{dearest.after}”" if dearest.cause in ("time", "instructions") else ""
    if dearest.cause == "intact" and not use.read_tokens:
        return f"{sentence} Nothing broke the prefix, so check that caching is turned on."
    return f"{sentence} The cache lost most to {_CAUSES[dearest.cause]}{change}."


def tools_table(found: Findings, most: int | None = None) -> Table | None:
    """With `most`, those that fail come first."""
    uses = sorted(found.tools, key=lambda use: -use.real_failures)[:most] if most else found.tools
    rows = [_tool_row(use) for use in found.tools if use in uses]
    title = "What the tools do" + (f" ({len(rows)} of {len(found.tools)})" if len(rows) < len(found.tools) else "")
    headings = ["tool", "calls", "failed", "bad calls", "repeats", "characters", "time"]
    return Table(title, headings, {"": rows}, text_columns=("tool",)) if rows else None


def _tool_row(use: ToolUse) -> list[str]:
    counts = (use.real_failures, use.failures.get("bad call", 0))
    return [
        _short(use.name),
        f"{use.calls:,}",
        *((f"{count:,}" if count else NONE) if use.seen else UNKNOWN for count in counts),
        f"{use.repeats:,}" if use.repeats else NONE,
        UNKNOWN if use.median_characters is None else f"{use.median_characters:,}",
        UNKNOWN if use.median_seconds is None else seconds(use.median_seconds),
    ]


def about_tools(found: Findings) -> Iterator[str]:
    if found.unused_tools:
        yield f"Offered and never called: {_some(found.unused_tools)}."
    if found.faults:
        yield f"To imitate these failures: `{shlex.join(['--faults', ','.join(['none', *found.faults])])}`"


def dependencies(found: Findings) -> str:
    each = found.dependencies
    if not each.turns_with_tools:
        return "No recorded message shows a tool call."
    names = {
        "independent": "needed no result",
        "reference": "took a field of one",
        "fan-out": "went through a list",
        "choice": "needed the model to read one and choose",
    }
    total = sum(each.calls.values())
    shares = [f"{percent(each.calls[kind] / total)} {words}" for kind, words in names.items() if kind in each.calls]
    return f"Of {plural(total, 'tool call')} in {plural(each.turns_with_tools, 'turn')}, {', '.join(shares)}."


def outline(shape: Shape) -> str:
    """Such as `get_customer → get_order ×n (fan-out)`."""
    return " → ".join(" + ".join(map(_stage, level)) for level in shape.levels)


def _stage(stage: Stage) -> str:
    return _short(stage.tool) + (" ×n" if stage.is_several else "") + (f" ({stage.kind})" if stage.kind else "")


def savings_table(found: Findings, *, with_assumptions: bool) -> Table:
    columns: dict[str, Callable[[Saving], str]] = {
        "change": lambda saving: CHANGES[saving.change],
        "dollars": lambda saving: _range(saving.cost_usd, _signed_dollars),
        "cost" if _is_priced(found) else "tokens": lambda saving: _range(saving.share, _signed_percent),
        "model calls": lambda saving: _range(saving.model_calls_share, _signed_percent),
        "waiting": lambda saving: _range(saving.waiting_share, _signed_percent),
        _ASSUMES: lambda saving: ASSUMPTIONS[saving.change],
    }
    if not _is_priced(found):
        del columns["dollars"]
    if not with_assumptions:
        del columns[_ASSUMES]
    rows = [[cell(saving) for cell in columns.values()] for saving in found.savings]
    return Table("What each change could save", list(columns), {"": rows}, text_columns=("change", _ASSUMES))


def advice(found: Findings) -> str:
    chosen = found.advice
    if chosen.action == "compare":
        return "This agent plans first already, so no switch is forecast. Replay its traffic to compare others with it."
    if chosen.ceiling is None:
        return "Record the messages, and audit again: from these traces, no change can be forecast."
    saving = next(saving for saving in found.savings if saving.change == chosen.change)
    change = f"{found.price_as}" if chosen.change == "model" else CHANGES[chosen.change]
    of = f"of the {_measure(found)}"
    could_save = f"{_range(saving.share, _signed_percent)} {of}"
    at_most = _ceiling(found, chosen.ceiling)
    match chosen.action:
        case "keep":
            return f"Do not switch: {at_most}{_other_hope(found)}."
        case "record_content":
            return f"Record the messages, and audit again: by the counts alone, {at_most}."
        case "record_more":
            turns = plural(found.totals.turns, "turn")
            return f"Audit more traffic before you choose: on only {turns}, {at_most}."
        case "measure":
            return f"Measure before you switch: {change} could save {could_save}."
        case "try" if chosen.change in ("plan", "script"):
            return f"Try {change}: it could save {could_save}."
        case _:
            return f"Keep the loop, and try {change}: it could save {could_save}, and {at_most}."


def _ceiling(found: Findings, ceiling: float) -> str:
    if ceiling < 0.005:
        return "planning first would save nothing"
    plan = next(saving for saving in found.savings if saving.change == "plan")
    is_a_scripts = _signed_percent(plan.share.high) != _signed_percent(ceiling)
    subject = "planning first, even as one script," if is_a_scripts else "planning first"
    return f"{subject} could save at most {_signed_percent(ceiling)} of the {_measure(found)}"


def _other_hope(found: Findings) -> str:
    best = max(found.savings, key=lambda saving: saving.share.high)
    if best.share.high < WORTH_A_SWITCH:
        return ""
    return f", whereas {CHANGES[best.change]} could save {_range(best.share, _signed_percent)}"


def command(found: Findings, paths: Sequence[str]) -> str:
    """It tests the advice. Words in capitals are for the user to fill in."""
    change = found.advice.change
    if found.advice.action in ("record_content", "record_more") or change in ("parallel", "cache", "tools"):
        return "planfirst audit NEW_TRACES"
    model = found.models[0].name if re.fullmatch(r"\w[\w./:@-]*", found.models[0].name) else "MODEL"
    if change == "model":
        model = f"{model},{found.price_as}"
    traces = [word for path in paths for word in ("--traces", path)]
    flags = ["--model", model, "--agents", _AGENTS[change], "--limit", str(_TRIAL_SIZE)]
    return shlex.join(["planfirst", "compare", *traces, *flags])


def _is_priced(found: Findings) -> bool:
    return all(model.price for model in found.models)


def _measure(found: Findings) -> str:
    return "cost" if _is_priced(found) else "tokens"


def _range(values: Range | None, write: Callable[[float], str]) -> str:
    if values is None:
        return UNKNOWN
    return " to ".join(dict.fromkeys([write(values.low), write(values.high)]))


def _signed_percent(share: float) -> str:
    return f"{round(100 * share)}%".replace("-", "−")


def _signed_dollars(amount: float) -> str:
    return ("−" if amount < 0 else "") + dollars(abs(amount))


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(_short, names[:_MOST_NAMES])) + more


def _short(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
