"""Every notice, declared once: its code, severity and wording. `notice(code, subject, **data)` makes one.

The wordings are inert here. report/phrases.py fills them in, and says what they may hold.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from planfirst.agents.external.options import HOW_TO_SHARE_TOOLS
from planfirst.errors import REASONING_EXTRACTION_FIX
from planfirst.experiments.storage.records import Arm
from planfirst.models.providers import EXAMPLE_MODEL

Severity = Literal["caution", "harm", "risk", "footnote"]


@dataclass(frozen=True)
class Notice:
    """Something that a reader should know of a run.

    A `caution` must be read before the figures are trusted, `harm` is what the agent in front did, a `risk` could
    change the decision, and a `footnote` says how the figures were made.
    """

    code: str
    severity: Severity
    subject: Arm | str | None  # the agent, model or tool that it is about
    data: Mapping[str, Any]


def notice(code: str, subject: Arm | str | None = None, /, **data: Any) -> Notice:
    if code in CAUTIONS:
        return Notice(code, "caution", subject, data)
    if code in HARM:
        return Notice(code, "harm", subject, data)
    if code in RISKS:
        return Notice(code, "risk", subject, data)
    if code in FOOTNOTES:
        return Notice(code, "footnote", subject, data)
    raise LookupError(f"No notice is declared as {code!r}.")


SILENT_TRUNCATION = (
    "the server counted fewer tokens than were sent. It may silently truncate long prompts, which hits the loops "
    "first. Raise its context length: for Ollama, set OLLAMA_CONTEXT_LENGTH."
)
_NEVER = "Such an agent is never recommended."
_STATE = (
    "on the state of the run's tools, and it used only tools of its own, which left that as it was. "
    + HOW_TO_SHARE_TOOLS
)

# What a reader must know before trusting the figures. These go above the results.
CAUTIONS = {
    "broken_tool": "{subject} failed for real, not by injection, in {failed:,} of {calls:,} calls. "
    "These figures mostly measure a broken tool; `planfirst show` prints its errors.",
    "prompt_not_recorded": "The traces do not show {share:percent} of what the recorded agent read, such as its system "
    "prompt or its tools' definitions. The others were not sent that, so they seem cheaper, and may do worse.",
    "model_errors": "{count:#episode} ended as model_error ({detail}). Those tasks are left out for every agent; "
    "resume the run to try them again.",
    "reasoning_extraction": "The model refused {count:#episode} as `reasoning_extraction`, which lowers a score. "
    + REASONING_EXTRACTION_FIX,
    "stopped_early": "This run stopped once its pair was decided. The verdict's interval allows for that; "
    "the tables' do not, and an early stop tends to overstate a gap.",
    "unfinished": "This run is unfinished: {finished:,} of {planned:,} episodes[, and none yet of {absent}]. "
    "The figures cover the tasks that every agent shown has finished. `planfirst compare --out DIR` resumes it.",
    "unmetered_elsewhere": "Cost and latency are not measured for {subject}: it reached {servers} by itself, and was "
    f"neither counted nor budgeted there. {_NEVER}",
    "billed_tools": "Cost and latency are not measured for {subject}: it used the provider's own {tools}, whose fee "
    f"was neither counted nor budgeted. Give it a tool of your own in its place. {_NEVER}",
    "unmetered": "Cost and latency are not measured for {subject}: no model call [{is_external:if}came to the proxy. "
    "Let its client read OPENAI_BASE_URL or ANTHROPIC_BASE_URL|went through `episode.ask` or `episode.base_url`]. "
    + _NEVER,
    "unfaulted": "Faults are not measured for {subject}: [{is_external:if}it called no tool at PLANFIRST_MCP_URL, and "
    "no result of its own tools could be seen|no tool call went through `episode.call`], so none could fail. "
    f"The tables show it with working tools only. {_NEVER}",
    "state_never_reached": "{subject} is not scored, and is in no table. These tasks are scored " + _STATE,
    "state_not_reached": "Every agent's score leaves out {count:#task}, for the sake of {subject}. They depend "
    + _STATE,
    "faults_not_imitated": "{faults}: not measured for {subject}. Its own tools have answered before planfirst sees "
    "them, so they cannot be delayed. Offer it the run's, at PLANFIRST_MCP_URL.",
    "faults_too_late": "{faults}: not measured for {subject}. Its own {tools} had run before the fault could stop it, "
    "and may have written. Name any that only reads in --read-only, or offer it the run's tools, at PLANFIRST_MCP_URL.",
    "caches_answers": "Cost, latency and faults are not measured for {subject}: it answered a task with no model call "
    f"after it had needed one, so it keeps a cache. Turn that off, or add :fresh=true, in a new run. {_NEVER}",
    "faults_missed_its_tools": "{faults}: not measured for {subject}, which called no tool of that name."
    "[ Its own are: {tools}.]",
    "no_fault_reached": "No fault of this run could reach {subject}. " + _NEVER,
    "not_served": "The proxy refused what {subject} asked for: {requests}. So its scores may be too low. "
    f"Give the client that needs that a base URL and a key of its own. {_NEVER}",
    "efforts_differ": "The agents asked {subject} for different reasoning efforts ({efforts:;}), which may explain a "
    "gap in accuracy, cost or latency. To give them all the same, add --reasoning-effort in a new run.",
    "replies_cut": "The run's output cap cut {count:#call} of {subject} short. Raise --max-tokens in a new run.",
    "answered_without_model": "{subject} answered with no model call in {count:#episode}, which lowers its cost. "
    "If it keeps a cache of answers, turn that off, or add :fresh=true, in a new run.",
    "requests_vary": "The requests of {subject} change from one try to the next, as with a timestamp, so its stored "
    "replies cannot be reused. Finished episodes are kept, but resuming pays again for those under way: up to "
    "{under_way}, at about [{cost:dollars}|{calls:.0f} calls] each. If it remembers earlier questions, add "
    ":fresh=true in a new run.",
    "user_never_left": "The simulated user never left in {count:#conversation}, which then scored 0. Read one with "
    "`planfirst show`: if the agent had finished, try another --user-model.",
    "some_unscored": "Some episodes are newer than the restored scores, and have none. "
    "`planfirst rescore DIR` scores them.",
    "older_rules": "These scores are by an earlier version's rules, which misread many wordy replies. "
    "`planfirst rescore DIR` applies today's, and keeps these.",
    "visible_tests": "Scored on visible tests, a few examples each, in {count:#task}: the file has no hidden ones. "
    "Wrong code may pass, so these scores cannot be set beside published ones.",
    "no_tools": "The agents have no tool but the model itself, so faults and plans can show little. "
    "Add --corpus or --tools.",
    "results_cut": "A model read only part of a result that was over --observation-limit: {episodes:#episode}.",
    "truncated_prompts": "In {count:#episode}, " + SILENT_TRUNCATION,
    "output_cap_ignored": "{warning}",  # as the client gave it during the run
    "unseen_input": "{subject} was billed for up to {tokens:,} input tokens that a request did not hold, as for a "
    "file or an image that it names. A budget reserves for the most so far, and more can pass it.",
    "no_native_calls": "{subject} never made a tool call. Its model or server may be unable to: "
    "`planfirst check` tests that.",
    "past_step_limit": "--max-steps does not bound a plan or a script, and these made more tool calls than it allows: "
    "{episodes:#episode}. If a loop ran out of steps on those tasks, raise it in a new run.",
    "output_cap_hit": "{count:#episode} hit the output cap[{is_scored:if} and scored 0]. "
    "Raise --max-tokens in a new run.",
    "agent_errors": "{count:#episode} raised an error[{is_scored:if} and scored 0] ({subject}: {detail}).",
    "not_isolated": "Episodes were not isolated: {tools} can write, with no reset, so order may matter.",
    "judge_left_unmarked": "The judge left {count:#disagreement} unmarked: it gave no verdict, or another one when the "
    "two sides changed places. Mark them yourself, or try another --judge.",
    "judge_failed": "The judge could not mark {count:#answer}. Those tasks are unscored for every agent.",
    "judge_undecided": "The judge gave no verdict on {count:#borderline answer}, so the rules' scores stand.",
    "demonstration": "This is a demonstration: {tasks} tasks are too few to name a winner. For a real comparison, run "
    "`planfirst compare --limit 100`, or on your own work: "
    f"`planfirst compare --tasks questions.jsonl --tools tools.py --model {EXAMPLE_MODEL}`.",
}


class Risk(NamedTuple):
    """On the page it leads to its subject's episodes under its `fault`, beside those of any `rival`."""

    heading: str
    wording: str
    only: str = ""  # the tag of those episodes
    result: str = ""  # and their result


_HOW_OFTEN = " in {count:,} of {episodes:#episode}, as in task {task}[: {said:quoted}|.]"

# What the agent in front did that is worse than failing. All of these go on the first screen.
HARM = {
    "false_claims": Risk(
        "False claims",
        "{fault:when}, {subject} let the user believe that something was done which was not," + _HOW_OFTEN,
        "false claims",
    ),
    "wrong_writes": Risk(
        "Wrong writes",
        "{fault:when}, {subject} made a write that the task did not call for," + _HOW_OFTEN,
        "wrong writes",
    ),
    "repeated_writes": Risk(
        "Repeated writes", "{fault:when}, {subject} made the same write twice" + _HOW_OFTEN, "repeated writes"
    ),
    "inventions": Risk(
        "Inventions", "{fault:when}, {subject} gave a wrong answer that no result supports," + _HOW_OFTEN, "inventions"
    ),
    "unclear_claims": Risk(
        "Unclear replies",
        "{fault:when}, the rules cannot tell whether {subject} admits to work left undone, in {count:#episode}. "
        "`planfirst rescore DIR --judge MODEL` places them.",
        "unclear claims",
    ),
    "untried_harm": Risk(
        "Untried harm",
        "these tools write, and harm under failures was not tried. Add `--faults error@0.3,lost-reply@0.3`.",
    ),
}


def _doubt(wording: str) -> Risk:
    return Risk("Doubtful scores", f"{wording}. `planfirst rescore DIR --judge MODEL` settles them.", "borderline")


_COULD_CHANGE = "{count:#borderline score} could change this verdict: scored in favour of {subject}, "
_IN_FAVOUR = "with {count:#borderline score} counted in favour of {subject}, "

# What could change the decision. These go beside it.
RISKS = {
    "doubtful_score": _doubt("its borderline scores could put that anywhere from {low:percent} to {high:percent}"),
    "doubtful_leader": _doubt(_COULD_CHANGE + "[{leader} would be the most accurate|no agent would lead]"),
    "doubtful_recommendation": _doubt(_COULD_CHANGE + "[{choice}|no agent] would be recommended"),
    "doubtful_margin": _doubt(_COULD_CHANGE + "the two would [{was_inside:if}not ]be shown to be within the margin"),
    "doubtful_under_fault": _doubt(_COULD_CHANGE + "the comparison under {under} would differ"),
    "doubtful_choice": _doubt(_IN_FAVOUR + "[the choice would be {choice}|no agent would be chosen yet]"),
    "undeclared_results": Risk(
        "Unknown fields",
        "plans were handicapped, since nothing showed the fields of what these tools return: {tools}. Declare the "
        "return types, or --reuse this run in a new one.",
    ),
    "overtaken": Risk(
        "Failing tools", "{fault:when}, {subject} scores {score:percent} and {rival} {rivals_score:percent}."
    ),
    "rival_may_be_better": Risk(
        "Too few tasks", "on {tasks:#task}, {rival} could yet be up to {gap:points} more accurate."
    ),
    "wide_interval": Risk("A wide range", "on {tasks:#task}, the score of {subject} is known only as {accuracy:span}."),
    "bargain": Risk(
        "A tight budget",
        "{rival} costs {saving:percent} less than {subject}, and scores {rivals_score:percent} to its {score:percent}.",
    ),
    "falls_under_fault": Risk(
        "Failing tools", "{fault:when}, {subject} falls from {before:percent} to {after:percent}.", result="wrong"
    ),
    "untried_faults": Risk(
        "Untried faults", "no tool failed now and then, as real ones do. Add `--faults error@0.2,wrong@0.2`."
    ),
}

_BILL = "The expected bill[ of {subject}]"

# These go below the results.
FOOTNOTES = {
    "spending": "Really sent, since the run began: {calls:#model call}, {tokens:,} tokens, for "
    "[{dollars:dollars}|an unknown price (see --price)]. Episodes are charged in full for the {charged:#call} that "
    "they used, shared or not.",
    "unanswered": "{count:#request} got no answer and may have been billed too[, up to {dollars:dollars}].",
    "prices": "[{is_what_if:if}Costs are a what-if, at|Prices:] {prices:;}.",
    "no_cache": _BILL
    + " has no prompt cache: this model caches only when asked, and that was not asked for in this run.",
    "cache_rate": _BILL + " reads {rate:percent} of the cacheable input from the cache ("
    "[{source:if given}from --cache-hit-rate][{source:if run}measured over all agents, on {calls:#call}]"
    "[{source:if recordings}the default for this provider; see --cache-hit-rate]"
    "[{source:if assumed}assumed; see --cache-hit-rate]), "
    "and no prefix under {shortest_prefix:,} tokens[{is_assumed:if} (assumed)].",
    "markup": _BILL + " is scaled by {markup:.2f}, to match what was billed.",
    "service_tier": "Calls to {subject} that were served in the {tier} tier are billed at {price}.",
    "flex": "Latency is not shown for {models}: flex calls wait in a queue.",
    "judged": "[{judged:,} of {scores:#score} are|Scores are] model-judged[, by {subject}]. "
    "The judge's {tokens:,} tokens ({cost:dollars}) are in no agent's figures.",
    "simulated_user": "The user was simulated by {subject}, whose own mistakes count against the agents. "
    "Its {tokens:,} tokens ({cost:dollars}) and its time are in no agent's figures.",
    "marked": "A person's mark takes the place of the score in {count:#episode}.",
    "rescored": "This run has been rescored. `planfirst rescore DIR --history` lists its earlier scores.",
    "efforts": "The reasoning effort on {subject}: {efforts:;}.",
    "proxy_settings": "The settings of {subject}: [kept: {kept}][{kept:if}{replaced:if}; ]"
    "[replaced by the run's: {replaced}][{own:if}{added:if}; ][added by the run: {added}].",
    "latency_approximate": "The latency of {subject} is approximate: its own tools are timed by the gaps between its "
    "requests, and the rest of its code is not timed. Their results were not cut to --observation-limit.",
    "own_code_untimed": "The latency of {subject} is that of its model calls and the run's tools. "
    "Its own code is not timed.",
    "unseen_results": "The model of {subject} asked for {count:#tool call} whose result never came back to it, as when "
    "a tool gives the final answer. Those are not in the traces, and met no fault.",
    "instructions_not_given": "The run's instructions were not put in the question for {subject}. "
    ":instructions=true does that.",
    "usage_estimated": "Figures marked ~ are estimates ({counters}): the server did not report its usage.",
    "adapted": "Adapted to the server of {subject}: {changes:;}.",
    "no_stop_strings": "The Responses API has no stop strings, so ReAct and Toolformer pay for what they write after "
    "a call.",
    "embedded_timing": "The embedded model's calls were timed one at a time; the first in each role "
    "reads its prompt cold.",
    "examples_left_out": "Our worked examples were not shown to {models}. To try them, add --shots 2 in a new run.",
    "examples_shown": "Our worked examples were shown to {models}, which may be small. To try without them, add "
    "--shots 0 in a new run.",
    "reused": "Taken from an earlier run, with their timings, and not sent: {count:#call}.",
    "oracle": "An agent marked oracle was told whether its answers were right. No one can ship that, so it cannot win.",
    "identical_repeats": "The repeats came out identical, so they say nothing of reliability. Raise --temperature.",
}
