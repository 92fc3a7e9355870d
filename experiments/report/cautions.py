"""What a reader must know before trusting the figures."""

from collections.abc import Iterator

from planfirst.agents.external.options import is_external
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.summary import repeats_are_identical
from planfirst.experiments.report.external import not_measured, proxy_notes
from planfirst.experiments.report.figures import dollars
from planfirst.experiments.report.money import money_notes
from planfirst.experiments.storage.manifest import SOME_UNSCORED
from planfirst.experiments.storage.scorings import ScoringRecord
from planfirst.models.providers import EXAMPLE_MODEL, is_embedded
from planfirst.models.reserving import overrun_warning
from planfirst.task_input import WORKER
from planfirst.tasks.scoring import RULES_VERSION
from planfirst.tasks.users import NEVER_LEFT
from planfirst.util.text import plural

NO_TOOLS = "The agents have no tool but the model itself, so faults and plans can show little. Add --corpus or --tools."
SILENT_TRUNCATION = (
    "the server counted fewer tokens than were sent. It may silently truncate long prompts, which hits the loops "
    "first. Raise its context length: for Ollama, set OLLAMA_CONTEXT_LENGTH."
)
REAL_COMMAND = f"planfirst compare --tasks questions.jsonl --tools tools.py --model {EXAMPLE_MODEL}"


def cautions(results: Results) -> Iterator[str]:
    """These go above the results, the most serious first."""
    episodes, manifest = results.episodes, results.manifest
    yield from _broken_tools(results)
    if len(errors := episodes[episodes["status"] == "model_error"]):
        yield (
            f"{plural(len(errors), 'episode')} ended as model_error ({errors['detail'].iloc[-1]}). Those tasks "
            "are left out for every agent; resume the run to try them again."
        )
    arms = len(results.arms) - len(results.dropped)
    planned = len(results.tasks) * arms * len(manifest.grid.faults) * manifest.grid.repeats
    for agent, model in results.dropped:
        planned += int(((episodes["agent"] == agent) & (episodes["model"] == model)).sum())
    followed = results.followed_pair(manifest.requirements.margin)
    if followed and followed.sequence.is_decided:
        yield (
            "This run stopped once its pair was decided. The verdict's interval allows for that; "
            "the tables' do not, and an early stop tends to overstate a gap."
        )
    elif len(episodes) < planned:
        absent = [results.name(arm) for arm in results.arms if not results.has_episodes(arm)]
        none_yet = f", and none yet of {', '.join(absent)}" if absent else ""
        yield (
            f"This run is unfinished: {len(episodes):,} of {planned:,} episodes{none_yet}. The figures cover the "
            "tasks that every agent shown has finished. `planfirst compare --out DIR` resumes it."
        )
    yield from not_measured(results)
    if stayed := int(episodes["detail"].str.startswith(NEVER_LEFT, na=False).sum()):
        yield (
            f"The simulated user never left in {plural(stayed, 'conversation')}, which then scored 0. Read one with "
            "`planfirst show`: if the agent had finished, try another --user-model."
        )
    yield from _older_scores(results)
    if visible := sum(bool(task.stub) and task.columns.get("tests") == "visible" for task in results.tasks.values()):
        yield (
            f"Scored on visible tests, a few examples each, in {plural(visible, 'task')}: the file has no hidden ones. "
            "Wrong code may pass, so these scores cannot be set beside published ones."
        )
    if manifest.tools == [WORKER] and not all(map(is_external, manifest.grid.agents)):
        yield NO_TOOLS
    if results.truncated_prompts:
        yield f"In {plural(results.truncated_prompts, 'call')}, {SILENT_TRUNCATION}"
    for model, quirks in results.quirks.items():
        if quirks.longest_overrun:
            yield overrun_warning(model, quirks)
        if quirks.most_unseen_input and manifest.settings.get("budget"):
            yield (
                f"{model} was billed for up to {quirks.most_unseen_input:,} input tokens that a request did not hold, "
                "as for a file or an image that it names. A budget reserves for the most so far, and more can pass it."
            )
    for arm in results.without_native_calls:
        yield (
            f"{results.name(arm)} never made a tool call. Its model or server may be unable to: "
            "`planfirst check` tests that."
        )
    yield from _unequal_terms(results)
    if cut := int((episodes["status"] == "truncated").sum()):
        yield f"{plural(cut, 'episode')} hit the output cap and scored 0. Raise --max-tokens in a new run."
    if len(crashes := episodes[episodes["status"] == "agent_error"]):
        last = crashes.iloc[-1]
        yield f"{plural(len(crashes), 'episode')} raised an error and scored 0 ({last['agent']}: {last['detail']})."
    if writers := manifest.unisolated_tools:
        yield f"Episodes were not isolated: {', '.join(writers)} can write, with no reset, so order may matter."
    if unmarked := int(((episodes["judge_tokens"] > 0) & episodes["score"].isna()).sum()):
        yield f"The judge could not mark {plural(unmarked, 'answer')}. Those tasks are unscored for every agent."
    if unsettled := int(((episodes["judge_tokens"] > 0) & episodes["borderline"]).sum()):
        yield f"The judge gave no verdict on {plural(unsettled, 'borderline answer')}, so the rules' scores stand."
    if manifest.is_demonstration and len(results.tasks) < 10:
        yield (
            f"This is a demonstration: {len(results.tasks)} tasks are too few to name a winner. For a real "
            f"comparison, run `planfirst compare --limit 100`, or on your own work: `{REAL_COMMAND}`."
        )


def _unequal_terms(results: Results) -> Iterator[str]:
    if len(results.manifest.grid.agents) < 2:
        return
    if over := results.past_the_step_limit:
        counts = ", ".join(f"{agent} in {plural(count, 'episode')}" for agent, count in over.items())
        yield (
            f"--max-steps does not bound a plan or a script, and these made more tool calls than it allows: {counts}. "
            "If a loop ran out of steps on those tasks, raise it in a new run."
        )
    if tools := ", ".join(results.undeclared_json_tools):
        yield (
            f"No agent was told the fields that these tools return: {tools}. That costs a plan more than a loop, "
            "since it must name a field before it has seen one. Declare the return types, in a new run."
        )


def _older_scores(results: Results) -> Iterator[str]:
    manifest = results.manifest
    rules_have_changed = ScoringRecord.of(manifest).spec.startswith(("auto", "judge")) and not manifest.scored_by_world
    if manifest.scoring_rules == SOME_UNSCORED:
        yield "Some episodes are newer than the restored scores, and have none. `planfirst rescore DIR` scores them."
    elif manifest.scoring_rules < RULES_VERSION and rules_have_changed and results.episodes["score"].notna().any():
        yield (
            "These scores are by an earlier version's rules, which misread many wordy replies. "
            "`planfirst rescore DIR` applies today's, and keeps these."
        )


def _broken_tools(results: Results) -> Iterator[str]:
    by_tool = results.tool_totals.groupby("tool")[["calls", "struck", "failed", "bad_calls"]].sum()
    for tool, counts in by_tool.iterrows():
        really_made = counts["calls"] - counts["struck"] - counts["bad_calls"]
        if counts["failed"] > really_made / 2 > 0:
            yield (
                f"{tool} failed for real, not by injection, in {counts['failed']:,} of {really_made:,} calls. "
                "These figures mostly measure a broken tool; `planfirst show` prints its errors."
            )


def footnotes(results: Results) -> Iterator[str]:
    """These go below the results."""
    manifest = results.manifest
    yield from money_notes(results)
    yield from _how_scored(results)
    yield from proxy_notes(results)
    if results.episodes["usage_estimated"].any():
        counters = ", ".join(dict.fromkeys(manifest.token_counters.values()))
        yield f"Figures marked ~ are estimates ({counters}): the server did not report its usage."
    for model, quirks in results.quirks.items():
        if changes := quirks.changes():
            yield f"Adapted to the server of {model}: {'; '.join(changes)}."
    in_text_loops = results.token_totals["role"].isin(("react", "inline"))
    if any(manifest.apis[model] == "responses" for model in results.token_totals.loc[in_text_loops, "model"]):
        yield "The Responses API has no stop strings, so ReAct and Toolformer pay for what they write after a call."
    if any(map(is_embedded, results.prices)):
        yield "The embedded model's calls were timed one at a time; the first in each role reads its prompt cold."
    if manifest.has_reused:
        yield f"Taken from an earlier run, with their timings, and not sent: {plural(results.reused_calls, 'call')}."
    if results.oracles:
        yield "An agent marked oracle was told whether its answers were right. No one can ship that, so it cannot win."
    if manifest.grid.repeats > 1 and all(map(repeats_are_identical, results.groups.values())):
        yield "The repeats came out identical, so they say nothing of reliability. Raise --temperature."


def _how_scored(results: Results) -> Iterator[str]:
    episodes = results.episodes
    if tokens := episodes["judge_tokens"].sum():
        cost = dollars(episodes["judge_cost_usd"].sum(skipna=False))
        share = f"{episodes['judged'].sum():,} of {plural(len(episodes), 'score')}"
        which = "Scores are" if results.manifest.scoring_rules < RULES_VERSION else f"{share} are"
        yield f"{which} model-judged. The judge's {tokens:,} tokens ({cost}) are in no agent's figures."
    if tokens := episodes["user_tokens"].sum():
        cost = dollars(episodes["user_cost_usd"].sum(skipna=False))
        yield (
            f"The user was simulated by {results.manifest.settings['user_model']}, whose own mistakes count against "
            f"the agents. Its {tokens:,} tokens ({cost}) and its time are in no agent's figures."
        )
    if marked := int(episodes["label"].notna().sum()):
        yield f"A person's mark takes the place of the score in {plural(marked, 'episode')}."
    if results.earlier_scorings:
        yield "This run has been rescored. `planfirst rescore DIR --history` lists its earlier scores."
