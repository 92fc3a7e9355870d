"""What a reader must know of users' own agents: what was not measured, and what the proxy changed."""

from collections.abc import Iterator

from planfirst.agents.external.options import is_external
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.figures import dollars
from planfirst.spec import split_spec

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
        if use.faults_not_imitated:
            yield (
                f"{', '.join(sorted(use.faults_not_imitated))}: not measured for {agent}. Its own tools have answered "
                "before planfirst sees them, so they cannot be delayed. Offer it the run's, at PLANFIRST_MCP_URL."
            )
        if use.requests_vary:
            yield _requests_vary(results, agent)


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
        if use.has_own_tools:
            yield (
                f"The latency of {agent} is approximate: its own tools are timed by the gaps between its requests, "
                "and the rest of its code is not timed. Their results were not cut to --observation-limit."
            )
        if has_instructions and is_external(agent) and "instructions" not in split_spec(agent)[1]:
            yield f"The run's instructions were not put in the question for {agent}. :instructions=true does that."
