"""A sentence for each varied setting."""

from collections.abc import Iterator, Mapping

from planfirst.experiments.analysis.conclusion import Conclusion
from planfirst.experiments.analysis.effects import Effect
from planfirst.experiments.analysis.results import Results
from planfirst.experiments.report.figures import number, percent


def varied_settings(results: Results, conclusion: Conclusion) -> Iterator[str]:
    for name, by_arm in conclusion.effects.items():
        if name == "wording":  # it has sentences of its own
            continue
        effects = {results.name(arm): effect for arm, effect in by_arm.items()}
        if effects:
            yield f"Varying {name} {_on_accuracy(effects)}{_on_tokens(effects)}."


def _on_accuracy(effects: Mapping[str, Effect]) -> str:
    if not any(effect.spread >= 0 for effect in effects.values()):  # the tasks have no answers
        return ""
    if not (clear := [agent for agent, effect in effects.items() if effect.is_clear]):
        return "makes no clear difference to accuracy, and "
    agent = max(clear, key=lambda agent: effects[agent].spread)
    scores = effects[agent].scores
    low, *_, high = sorted(scores, key=scores.__getitem__)
    return f"takes {agent} from {percent(scores[low])} at {low} to {percent(scores[high])} at {high}, and "


def _on_tokens(effects: Mapping[str, Effect]) -> str:
    ranges = {agent: max(each.tokens.values()) - min(each.tokens.values()) for agent, each in effects.items()}
    if not (moved := [agent for agent in ranges if ranges[agent] > 0]):
        return "does not change the tokens"
    agent = max(moved, key=ranges.__getitem__)
    tokens = effects[agent].tokens
    low, *_, high = sorted(tokens, key=tokens.__getitem__)
    return f"moves tokens most for {agent}: from {number(tokens[low])} at {low} to {number(tokens[high])} at {high}"
