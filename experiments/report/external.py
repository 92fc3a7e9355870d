"""What a reader must know of users' own agents: what was not measured, and what the proxy changed."""

from collections.abc import Iterator

from planfirst.agents.external.options import HOW_TO_SHARE_TOOLS, is_external
from planfirst.experiments.analysis.external import ProxyUse
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.figures import dollars
from planfirst.faults.spec import read_fault
from planfirst.spec import split_spec
from planfirst.util.text import plural

_NEVER_RECOMMENDED = "Such an agent is never recommended."


def not_measured(results: Results) -> Iterator[str]:
    for agent in results.unmetered:
        yield f"Cost and latency are not measured for {agent}: {_why_unmetered(results, agent)}. {_NEVER_RECOMMENDED}"
    for agent in results.unfaulted if results.has_faults else ():
        why = "no tool call went through `episode.call`"
        if is_external(agent):
            why = "it called no tool at PLANFIRST_MCP_URL, and none of its own through native calls"
        yield (
            f"Faults are not measured for {agent}: {why}, so none could fail. "
            f"The tables show it with working tools only. {_NEVER_RECOMMENDED}"
        )
    for agent, use in results.proxy_use.items():
        yield from _state_out_of_reach(results, agent, use)
        yield from _faults_out_of_reach(results, agent, use)
        yield from _not_as_in_production(results, agent, use)
        if use.requests_vary:
            yield _requests_vary(results, agent)


def _state_out_of_reach(results: Results, agent: str, use: ProxyUse) -> Iterator[str]:
    if not (tasks := use.tasks_out_of_reach(results.manifest)):
        return
    outcome = f"{agent} is not scored, and is in no table. These tasks are scored"
    if not use.reaches_no_task(results.manifest):
        outcome = f"Every agent's score leaves out {plural(len(tasks), 'task')}, for the sake of {agent}. They depend"
    yield (
        f"{outcome} on the state of the run's tools, and it used only tools of its own, which left that as it was. "
        f"{HOW_TO_SHARE_TOOLS}"
    )


def _faults_out_of_reach(results: Results, agent: str, use: ProxyUse) -> Iterator[str]:
    if agent in results.unfaulted:
        return
    if use.faults_not_imitated:
        yield (
            f"{', '.join(sorted(use.faults_not_imitated))}: not measured for {agent}. Its own tools have answered "
            "before planfirst sees them, so they cannot be delayed. Offer it the run's, at PLANFIRST_MCP_URL."
        )
    faults = [fault for fault in results.manifest.grid.faults if not read_fault(fault).is_baseline]
    if missed := [fault for fault in faults if use.lacks_the_tools_of(fault, results.manifest.tools)]:
        its_tools = f" Its own are: {', '.join(sorted(use.own_tools))}." if use.own_tools else ""
        yield f"{', '.join(missed)}: not measured for {agent}, which called no tool of that name.{its_tools}"
    if faults and not any(results.is_measured_under(fault, agent) for fault in faults):
        yield f"No fault of this run could reach {agent}. {_NEVER_RECOMMENDED}"


def _not_as_in_production(results: Results, agent: str, use: ProxyUse) -> Iterator[str]:
    if use.not_served:
        yield (
            f"The proxy refused what {agent} asked for: {', '.join(sorted(use.not_served))}. So its scores may be too "
            f"low. Give the client that needs that a base URL and a key of its own. {_NEVER_RECOMMENDED}"
        )
    if use.replies_cut_by_the_run:
        yield (
            f"The run's output cap cut {plural(use.replies_cut_by_the_run, 'call')} of {agent} short. "
            "Raise --max-tokens in a new run."
        )
    answered = results.episodes[(results.episodes["agent"] == agent) & (results.episodes["status"] == "answered")]
    if agent not in results.unmetered and (free := int((answered["model_calls"] == 0).sum())):
        yield (
            f"{agent} answered with no model call in {plural(free, 'episode')}, which lowers its cost. "
            "If it keeps a cache of answers, turn that off, or add :fresh=true, in a new run."
        )


def _why_unmetered(results: Results, agent: str) -> str:
    if agent in results.proxy_use and (servers := results.proxy_use[agent].other_servers):
        return f"it reached {', '.join(sorted(servers))} by itself, and was neither counted nor budgeted there"
    if is_external(agent):
        return "no model call came to the proxy. Let its client read OPENAI_BASE_URL or ANTHROPIC_BASE_URL"
    return "no model call went through `episode.ask` or `episode.base_url`"


def _requests_vary(results: Results, agent: str) -> str:
    episodes = results.episodes[results.episodes["agent"] == agent]
    under_way, cost = 2 * results.manifest.concurrency, episodes["cost_usd"].mean()
    each = f"about {dollars(cost)}" if cost > 0 else f"about {episodes['model_calls'].mean():.0f} calls"
    return (
        f"The requests of {agent} change from one try to the next, as with a timestamp, so its stored replies cannot "
        f"be reused. Finished episodes are kept, but resuming pays again for those under way: up to {under_way}, at "
        f"{each} each. If it remembers earlier questions, add :fresh=true in a new run."
    )


def proxy_notes(results: Results) -> Iterator[str]:
    has_instructions = results.manifest.defaults.instructions or results.manifest.settings.get("instructions")
    for agent, use in results.proxy_use.items():
        how = {"kept": "kept", "replaced": "replaced by the run's", "added": "added by the run"}
        if settings := [f"{words}: {', '.join(use.settings[key])}" for key, words in how.items() if use.settings[key]]:
            yield f"The settings of {agent}: {'; '.join(settings)}."
        if use.own_tools:
            yield (
                f"The latency of {agent} is approximate: its own tools are timed by the gaps between its requests, "
                "and the rest of its code is not timed. Their results were not cut to --observation-limit."
            )
        else:
            yield f"The latency of {agent} is that of its model calls and the run's tools. Its own code is not timed."
        if use.unseen_results:
            yield (
                f"The model of {agent} asked for {plural(use.unseen_results, 'tool call')} whose result never came "
                "back to it, as when a tool gives the final answer. Those are not in the traces, and met no fault."
            )
        if has_instructions and is_external(agent) and "instructions" not in split_spec(agent)[1]:
            yield f"The run's instructions were not put in the question for {agent}. :instructions=true does that."
