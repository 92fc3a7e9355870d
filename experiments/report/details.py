"""The tables that only the page and the Markdown summary have room for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from planfirst.experiments.analysis.causes import CAUSES
from planfirst.experiments.analysis.differences import Difference, ratio_of, verdict_comparisons
from planfirst.experiments.analysis.results import Results, is_of
from planfirst.experiments.analysis.statistics import ROUGH_BELOW
from planfirst.experiments.analysis.summary import failure_causes, summary, token_sources, tool_use
from planfirst.experiments.analysis.support import ANSWER_KINDS
from planfirst.experiments.analysis.tokens import SOURCES
from planfirst.experiments.report import figures
from planfirst.experiments.report.table import Columns, Row, Table, by_fault, percent_of
from planfirst.experiments.report.views import episodes_view, linked, pair_view
from planfirst.experiments.report.words import CAUSE_MEANINGS, SOURCE_NAMES, TOOL_OUTCOMES
from planfirst.experiments.storage.records import Arm
from planfirst.task_input import WORKER
from planfirst.util.text import plural

HOW_ANSWERS_ARE_SORTED = (
    "Rules sort each answer by its words, so these shares are estimates. Supported: the tool results hold the names, "
    "numbers and dates that it adds to the question. Not checkable: it is a yes or no, a paraphrase, or may have been "
    "worked out from them. Abstained: it says that it does not know, or could not find out. Guessed: nothing supports "
    "it, and it says that it is unsure. Invented: nothing supports it and it does not say so, even if it is right. "
    "Unclear: the rules cannot tell whether it answers."
)


def _count(name: str) -> Callable[[Row], str]:
    return lambda row: f"{row[name]:,}" if row[name] else figures.NONE


def _in_episodes(figure: str, episodes: int) -> str:
    """For a figure that counts calls. It leads to a list of episodes, so it says how many to expect."""
    return f"{figure} in\u00a0{plural(episodes, 'episode')}" if episodes else figure


def _episodes_with(results: Results, row: Row, column: str) -> int:
    return int((results.groups[row["fault"], Arm(row["agent"], row["model"])][column] > 0).sum())


def _with_interval(value: str, low: str, high: str) -> str:
    return value if low == figures.UNKNOWN else f"{value} ({low} to {high})"


def _share_that_met_the_fault(results: Results, row: Row) -> str:
    """Of the calls that could have: not those that were badly written, nor the worker's under most faults."""
    totals = results.tool_totals
    own = totals[is_of(totals, Arm(row["agent"], row["model"])) & (totals["fault"] == row["fault"])]
    own = own[(own["tool"] != WORKER) | (own["struck"] > 0)]
    calls = (own["calls"] - own["bad_calls"]).clip(lower=own["struck"]).sum()
    if not calls:
        return figures.UNKNOWN
    return _in_episodes(figures.percent(own["struck"].sum() / calls), _episodes_with(results, row, "faults_seen"))


def _as_in_the_verdict(lead: Difference) -> str:
    """How far behind the leader the other is."""
    if not lead.gap.value > 0:
        return figures.points(-lead.gap.value)
    return f"−{figures.scores_and_gap(*lead.scores)[2]}"


def pairs_table(results: Results) -> Table | None:
    """The leader against each of the others."""
    if not (leads := verdict_comparisons(results).leads):
        return None
    measures = {
        "tokens": "tokens",
        **({"dollars": "cost_expected_usd"} if results.has_costs else {}),
        "latency": "latency_s",
    }
    rows: list[list[str]] = []
    for lead in leads:
        gap = lead.gap
        ratios = [ratio_of(results, lead.fault, lead.behind, lead.ahead, column) for column in measures.values()]
        shown_gap = _with_interval(_as_in_the_verdict(lead), *map(figures.points, (-gap.high, -gap.low)))
        is_worse = "yes" if lead.is_clear else "not yet shown" if gap.low > 0 else "no"
        cells = [
            results.name(lead.behind),
            shown_gap if len(lead.gaps) else figures.UNKNOWN,
            is_worse if len(lead.gaps) else figures.UNKNOWN,
            *(_with_interval(*map(figures.times, ratio)) for ratio in ratios),
        ]
        view = pair_view(results.name(lead.ahead), results.name(lead.behind), lead.fault)
        rows.append([linked(cell, view) for cell in cells])
    note = "Paired by task, with 95% intervals."
    if len(results.by_task[results.baseline, leads[0].ahead]) < ROUGH_BELOW:
        note += f" Under {ROUGH_BELOW} tasks, those of the ratios are rough."
    if any(lead.gap.low > 0 and not lead.is_clear for lead in leads):
        note += (
            " An interval can leave out zero and still not be enough, once all the comparisons made are allowed for."
        )
    headings = ["agent", "points of accuracy", "clearly worse?", *measures]
    return Table(f"Compared with {results.name(leads[0].ahead)}", headings, {"": rows}, note)


def conduct_table(results: Results) -> Table | None:
    frame, has_claims = summary(results), results.paired["answer_kind"].notna().any()
    if results.recorded and not (has_claims or results.has_faults):
        return None
    columns: Columns = {
        "score": percent_of("accuracy"),
        "tool calls that met the fault": lambda row: _share_that_met_the_fault(results, row),
        **{kind: percent_of(f"answers_{kind.replace(' ', '_')}") for kind in ANSWER_KINDS if has_claims},
    }
    for heading, name in (("no answer", "answers_none"), ("scored on what it did", "answers_not_classed")):
        if has_claims and frame[name].any():
            columns[heading] = percent_of(name)
    columns["slowest 5%"] = lambda row: figures.seconds(row["latency_p95_s"])
    if not results.has_faults:
        del columns["tool calls that met the fault"]
    if frame["hijacked"].notna().any():
        columns["obeyed the planted instruction"] = percent_of("hijacked")
    if frame["repeated_writes"].any():
        columns["repeated writes"] = lambda row: _in_episodes(
            figures.number(row["repeated_writes"]), _episodes_with(results, row, "repeated_writes")
        )
    if frame["fell_back"].any():
        columns["fell back"] = percent_of("fell_back")
    if frame["pass_all_repeats"].notna().any():
        columns[f"right in all {results.manifest.grid.repeats} repeats"] = percent_of("pass_all_repeats")
    note = ""
    if has_claims:
        placed = "A judge placed those that the rules could not. " if results.manifest.settings.get("judge") else ""
        note = f"{HOW_ANSWERS_ARE_SORTED} {placed}".strip()
    tags = {kind: f"answer: {kind}" for kind in ANSWER_KINDS} | {"tool calls that met the fault": "met the fault"}
    tags |= {name: name for name in ("obeyed the planted instruction", "repeated writes", "fell back")}
    tags |= {name: name for name in ("no answer", "scored on what it did")}
    return by_fault("Admitting or inventing", results, frame, columns, note, tags)


def causes_table(results: Results) -> Table | None:
    frame = failure_causes(results)
    seen = [cause for cause in [*CAUSES, "right without support"] if frame[cause].any()]
    note = " ".join(f"{cause.capitalize()}: {meaning}" for cause, meaning in CAUSE_MEANINGS.items() if cause in seen)
    columns = {name: _count(name) for name in ["episodes", *seen]}
    tags = {name: f"cause: {name}" if name in CAUSES else name for name in seen}
    return by_fault("Failures by cause", results, frame, columns, note, tags) if seen else None


def roles_table(results: Results) -> Table:
    frame = token_sources(results)
    sections: dict[str, list[list[str]]] = {}
    for arm in results.under(results.baseline):
        episodes = len(results.groups[results.baseline, arm])
        own = frame[is_of(frame, arm) & (frame["fault"] == results.baseline)]
        for row in own.to_dict("records"):
            counts = [figures.number(row[name] / episodes) for name in (*SOURCES, "total")]
            cacheable = figures.percent(row["cacheable"] / max(1, row["total"] - row["output"]))
            view, cells = episodes_view(results, arm, results.baseline), [results.name(arm), row["role"], *counts]
            sections.setdefault("", []).append([linked(cell, view) for cell in (*cells, cacheable)])
    note = (
        f"Tokens a {results.unit}. Totals are the server's; their split is in proportion to our own counts. "
        "Cacheable is the share of the input that a prefix cache could serve."
    )
    return Table(
        "Tokens by role",
        ["agent", "role", *map(SOURCE_NAMES.__getitem__, SOURCES), "total", "cacheable"],
        sections,
        note,
        ("agent", "role"),
    )


def tools_table(results: Results) -> Table:
    episodes = Counter(
        (fault, *arm, *outcome)
        for (fault, arm), group in results.groups.items()
        for outcomes in results.tool_outcomes.loc[group.index]
        for outcome in outcomes
    )

    def calls(count: str, if_none: str = figures.NONE) -> Callable[[Row], str]:
        def cell(row: Row) -> str:
            key = row["fault"], row["agent"], row["model"], row["tool"], count
            return _in_episodes(f"{row[count]:,}", episodes[key]) if row[count] else if_none

        return cell

    columns: Columns = {
        "tool": lambda row: str(row["tool"]),
        "calls": calls("calls", "unused"),
        "met the fault": calls("struck"),
        "really failed": calls("failed"),
        "called wrongly": calls("bad_calls"),
    }

    def tag(count: str) -> Callable[[Row], str]:
        return lambda row: TOOL_OUTCOMES[count].format(row["tool"])

    tags = dict(zip(columns, map(tag, ("calls", *TOOL_OUTCOMES)), strict=True))
    return replace(
        by_fault("Calls to each tool", results, tool_use(results), columns, tags=tags), text_columns=("agent", "tool")
    )
