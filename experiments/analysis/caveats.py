"""Find a run's cautions and footnotes. They do not depend on the user's requirements."""

from collections.abc import Iterator

from planfirst.errors import Reason
from planfirst.experiments.analysis.external import ProxyUse, efforts_on
from planfirst.experiments.analysis.notices import Notice, notice
from planfirst.experiments.analysis.replay import MOST_UNRECORDED_INPUT
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.analysis.summary import repeats_are_identical
from planfirst.experiments.storage.manifest import SOME_UNSCORED
from planfirst.experiments.storage.scorings import ScoringRecord
from planfirst.models.apis.forwarding import DEFAULT_EFFORT
from planfirst.models.providers import is_embedded
from planfirst.models.reserving import overrun_warning
from planfirst.task_input import WORKER, is_capable
from planfirst.tasks.scoring import RULES_VERSION


def find_cautions(results: Results) -> Iterator[Notice]:
    """The most serious first."""
    episodes, manifest = results.episodes, results.manifest
    yield from _check_tools(results)
    yield from _check_progress(results)
    if manifest.recorded and manifest.recorded.unrecorded_input > MOST_UNRECORDED_INPUT:
        yield notice("prompt_not_recorded", share=manifest.recorded.unrecorded_input)
    yield from _check_own_agents(results)
    yield from (found for found in _compare_efforts(results) if found.severity == "caution")
    yield from _if_any("user_never_left", results.endings.get(Reason.USER_STAYED, 0))
    yield from _if_any("reasoning_extraction", results.endings.get(Reason.REASONING_EXTRACTION, 0))
    rules_have_changed = ScoringRecord.of(manifest).spec.startswith(("auto", "judge")) and not manifest.scored_by_world
    if manifest.scoring_rules == SOME_UNSCORED:
        yield notice("some_unscored")
    elif manifest.scoring_rules < RULES_VERSION and rules_have_changed and episodes["score"].notna().any():
        yield notice("older_rules")
    visible = [task for task in results.tasks.values() if task.stub and task.columns.get("tests") == "visible"]
    yield from _if_any("visible_tests", len(visible))
    if manifest.tools == [WORKER] and not all(map(manifest.is_external, manifest.grid.agents)):
        yield notice("no_tools")
    cut = episodes.loc[episodes["results_cut"] > 0, "agent"].value_counts(sort=False)
    if len(cut):
        yield notice("results_cut", episodes={str(agent): int(count) for agent, count in cut.items()})
    yield from _if_any("truncated_prompts", (episodes["dropped_tokens"] > 0).sum())
    for model, quirks in results.quirks.items():
        if quirks.longest_overrun:
            yield notice("output_cap_ignored", model, warning=overrun_warning(model, quirks))
        if quirks.most_unseen_input and manifest.settings.get("budget"):
            yield notice("unseen_input", model, tokens=quirks.most_unseen_input)
    for arm in results.without_native_calls:
        yield notice("no_native_calls", arm)
    if len(manifest.grid.agents) > 1 and results.past_the_step_limit:
        yield notice("past_step_limit", episodes=results.past_the_step_limit)
    if cut_off := int((episodes["status"] == "truncated").sum()):
        yield notice("output_cap_hit", count=cut_off, is_scored=not results.recorded)
    crashes = episodes[episodes["status"] == "agent_error"]
    if len(crashes):
        last = crashes.iloc[-1]
        yield notice(
            "agent_errors", last["agent"], count=len(crashes), detail=last["detail"], is_scored=not results.recorded
        )
    if manifest.unisolated_tools:
        yield notice("not_isolated", tools=manifest.unisolated_tools)
    judged = episodes[(episodes["judge_tokens"] > 0) & episodes["agrees"].isna()]
    yield from _if_any("judge_failed", judged["score"].isna().sum())
    is_disputed = (episodes["judge_tokens"] > 0) & ~episodes["agrees"].fillna(True) & (episodes["faults_seen"] == 0)
    yield from _if_any("judge_left_unmarked", (is_disputed & episodes["mark"].isna()).sum())
    yield from _if_any("judge_undecided", judged["borderline"].sum())
    if manifest.is_demonstration and len(results.tasks) < 10:
        yield notice("demonstration", tasks=len(results.tasks))


def _if_any(code: str, count: int, subject: str | None = None) -> Iterator[Notice]:
    if count:
        yield notice(code, subject, count=int(count))


def _check_tools(results: Results) -> Iterator[Notice]:
    if results.recorded:  # its failures are the recorded ones
        return
    by_tool = results.tool_totals.groupby("tool")[["calls", "struck", "failed", "bad_calls"]].sum()
    for tool, counts in by_tool.iterrows():
        really_made = int(counts["calls"] - counts["struck"] - counts["bad_calls"])
        failed = int(counts["failed"]) - results.made_up_calls.get(str(tool), 0)
        if failed > really_made / 2 > 0:
            yield notice("broken_tool", str(tool), failed=failed, calls=really_made)


def _check_progress(results: Results) -> Iterator[Notice]:
    episodes = results.episodes
    errors = episodes[episodes["status"] == "model_error"]
    if len(errors):
        yield notice("model_errors", count=len(errors), detail=errors["detail"].iloc[-1])
    planned = results.episodes_planned
    followed = results.followed_pair(results.manifest.requirements.margin)
    if followed and followed.sequence.is_decided:
        yield notice("stopped_early")
    elif len(episodes) < planned:
        yield notice("unfinished", finished=len(episodes), planned=planned, absent=results.idle_arms)


def _check_own_agents(results: Results) -> Iterator[Notice]:
    for agent in results.unmetered:
        use = results.proxy_use.get(agent)
        if use and use.other_servers:
            yield notice("unmetered_elsewhere", agent, servers=sorted(use.other_servers))
        elif use and use.billed_tools:
            yield notice("billed_tools", agent, tools=sorted(use.billed_tools))
        elif use and use.caches_answers:
            yield notice("caches_answers", agent)
        else:
            yield notice("unmetered", agent, is_external=results.manifest.is_external(agent))
    if results.has_faults:
        for agent in results.unfaulted:
            yield notice("unfaulted", agent, is_external=results.manifest.is_external(agent))
    for agent, use in results.proxy_use.items():
        out_of_reach = len(use.tasks_out_of_reach(results.manifest))
        if out_of_reach and use.reaches_no_task(results.manifest):
            yield notice("state_never_reached", agent)
        else:
            yield from _if_any("state_not_reached", out_of_reach, agent)
        if agent not in results.unfaulted:
            yield from _check_reach_of_faults(results, agent, use)
        yield from _check_requests(results, agent, use)


def _check_reach_of_faults(results: Results, agent: str, use: ProxyUse) -> Iterator[Notice]:
    if use.faults_not_imitated:
        yield notice("faults_not_imitated", agent, faults=sorted(use.faults_not_imitated))
    if use.faults_too_late:
        tools = sorted(set().union(*use.faults_too_late.values()))
        yield notice("faults_too_late", agent, faults=sorted(use.faults_too_late), tools=tools)
    missed = [fault for fault in results.injected_faults if use.lacks_the_tools_of(fault, results.manifest.tools)]
    if missed:
        yield notice("faults_missed_its_tools", agent, faults=missed, tools=sorted(use.own_tools))
    if results.escapes_every_fault(agent) and not use.caches_answers:
        yield notice("no_fault_reached", agent)


def _check_requests(results: Results, agent: str, use: ProxyUse) -> Iterator[Notice]:
    if use.not_served:
        yield notice("not_served", agent, requests=sorted(use.not_served))
    yield from _if_any("replies_cut", use.replies_cut_by_the_run, agent)
    episodes = results.episodes[results.episodes["agent"] == agent]
    if agent not in results.unmetered:
        free = (episodes["status"] == "answered") & (episodes["model_calls"] == 0)
        yield from _if_any("answered_without_model", free.sum(), agent)
    if use.requests_vary:
        cost, calls = float(episodes["cost_usd"].mean()), float(episodes["model_calls"].mean())
        under_way = 2 * results.manifest.concurrency
        yield notice("requests_vary", agent, under_way=under_way, cost=cost if cost > 0 else None, calls=calls)


def _compare_efforts(results: Results) -> Iterator[Notice]:
    """A difference that --vary made is what the run measures."""
    manifest, metered = results.manifest, results.episodes[results.episodes["metered"]]
    for model in metered["model"].unique():
        agents = list(metered.loc[metered["model"] == model, "agent"].unique())
        efforts = efforts_on(model, agents, manifest, results.proxy_use)
        listed = [f"{agent}: {effort}" for agent, effort in efforts.items()]
        if len(set(efforts.values())) > 1 and "reasoning_effort" not in manifest.varied:
            yield notice("efforts_differ", model, efforts=listed)
        elif set(efforts.values()) - {DEFAULT_EFFORT}:
            yield notice("efforts", model, efforts=listed)


def find_footnotes(results: Results) -> Iterator[Notice]:
    manifest = results.manifest
    yield from _note_money(results)
    yield from _note_scoring(results)
    yield from _note_proxy_use(results)
    yield from _note_examples(results)

    yield from (found for found in _compare_efforts(results) if found.severity == "footnote")
    if results.episodes["usage_estimated"].any():
        yield notice("usage_estimated", counters=list(dict.fromkeys(manifest.token_counters.values())))
    for model, quirks in results.quirks.items():
        if quirks.changes():
            yield notice("adapted", model, changes=quirks.changes())
    in_text_loops = results.token_totals["role"].isin(("react", "inline"))
    if any(manifest.apis[model] == "responses" for model in results.token_totals.loc[in_text_loops, "model"]):
        yield notice("no_stop_strings")
    if any(map(is_embedded, results.prices)):
        yield notice("embedded_timing")
    if manifest.has_reused:
        yield notice("reused", count=results.reused_calls)
    if results.oracles:
        yield notice("oracle")
    if manifest.grid.repeats > 1 and all(map(repeats_are_identical, results.groups.values())):
        yield notice("identical_repeats")


def _note_examples(results: Results) -> Iterator[Notice]:
    manifest = results.manifest
    defaults, is_chosen = manifest.defaults, manifest.settings["shots"] is not None or manifest.settings["examples"]
    if is_chosen or "shots" in manifest.varied or not (defaults.examples_are_optional and defaults.examples):
        return
    if capable := list(filter(is_capable, manifest.grid.models)):
        yield notice("examples_left_out", models=capable)
    if results.episodes["example_tokens"].any() and len(capable) < len(manifest.grid.models):
        yield notice("examples_shown", models=[model for model in manifest.grid.models if model not in capable])


def _note_money(results: Results) -> Iterator[Notice]:
    played = results.episodes[results.episodes["agent"].isin(results.manifest.grid.agents)]
    spending, charged = results.spending, int(played["model_calls"].sum())
    tokens = spending.input_tokens + spending.output_tokens
    yield notice("spending", calls=spending.calls, tokens=tokens, dollars=spending.dollars, charged=charged)
    if spending.unanswered:
        yield notice("unanswered", count=spending.unanswered, dollars=spending.possibly_billed)
    if results.has_costs:
        known = {model: price for model, price in results.prices.items() if price}
        is_one = len(set(known.values())) == 1
        prices = dict.fromkeys(str(price) if is_one else f"{model}: {price}" for model, price in known.items())
        yield notice("prices", is_what_if=results.repriced, prices=list(prices))
        for model in results.manifest.grid.models:
            yield from _note_pricing(results, model)
    if results.on_flex:
        yield notice("flex", models=results.on_flex)


def _note_pricing(results: Results, model: str) -> Iterator[Notice]:
    pricing, cache, quirks = results.pricing[model], results.caches[model], results.quirks.get(model)
    price = pricing.price
    if not price:
        return
    subject = model if len(results.manifest.grid.models) > 1 else None
    has_discount = any(rates.cached != rates.input for rates in price.tiers)
    if has_discount and cache.source == "no cache":
        yield notice("no_cache", subject)
    elif has_discount:
        yield notice(
            "cache_rate",
            subject,
            rate=cache.hit_rate,
            source=cache.source,
            calls=cache.calls,
            shortest_prefix=pricing.cache.shortest_prefix,
            is_assumed=pricing.cache.prefix_is_assumed,
        )
    if abs(cache.markup - 1) >= 0.01:
        yield notice("markup", subject, markup=cache.markup)
    if quirks and not pricing.is_what_if:
        for tier in quirks.service_tiers:
            if price.at(tier) != price:
                yield notice("service_tier", model, tier=tier, price=price.at(tier))


def _note_scoring(results: Results) -> Iterator[Notice]:
    episodes, manifest = results.episodes, results.manifest
    if tokens := int(episodes["judge_tokens"].sum()):
        cost = float(episodes["judge_cost_usd"].sum(skipna=False))
        # The older rules did not record which scores a judge gave.
        judged = None if manifest.scoring_rules < RULES_VERSION else int(episodes["judged"].sum())
        yield notice(
            "judged", ScoringRecord.of(manifest).judge, judged=judged, scores=len(episodes), tokens=tokens, cost=cost
        )
    if tokens := int(episodes["user_tokens"].sum()):
        cost = float(episodes["user_cost_usd"].sum(skipna=False))
        yield notice("simulated_user", manifest.settings["user_model"], tokens=tokens, cost=cost)
    yield from _if_any("marked", episodes["label"].count())
    if results.earlier_scorings:
        yield notice("rescored")


def _note_proxy_use(results: Results) -> Iterator[Notice]:
    manifest = results.manifest
    has_instructions = manifest.defaults.instructions or manifest.settings.get("instructions")
    for agent, use in results.proxy_use.items():
        kept, replaced, added = (list(use.settings[how]) for how in ("kept", "replaced", "added"))
        if kept or replaced or added:
            yield notice("proxy_settings", agent, kept=kept, replaced=replaced, added=added, own=kept + replaced)
        if use.own_tools:
            yield notice("latency_approximate", agent)
        else:
            yield notice("own_code_untimed", agent)
        yield from _if_any("unseen_results", use.unseen_results, agent)
        if has_instructions and manifest.is_external(agent) and "instructions" not in manifest.options_of(agent):
            yield notice("instructions_not_given", agent)
