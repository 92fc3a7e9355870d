"""The variants that `--vary` made, as columns and as groups."""

import pandas as pd

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.manifest import RunManifest
from planfirst.experiments.storage.records import Arm

_OUTCOMES = ["task_id", "model", "fault", "score", "input_tokens", "output_tokens", "tool_calls"]


def with_varied_columns(frame: pd.DataFrame, manifest: RunManifest) -> pd.DataFrame:
    """`agent` becomes the agent as it was typed, and `variant` its whole label. The same goes for `versus`."""
    variants = manifest.variants
    for column, prefix in (("agent", ""), ("versus", "versus_")):
        if not variants or column not in frame:
            continue
        labels = frame[column]
        added = {f"{prefix}variant": labels}
        for name in manifest.varied:
            values = labels.map({label: variant.values.get(name) for label, variant in variants.items()})
            added[f"{prefix}{name}"] = values.convert_dtypes()
        frame = frame.assign(**{column: labels.map(lambda label: agent_of(label, manifest))}, **added)
    return frame


def agent_of(label: str, manifest: RunManifest) -> str:
    return manifest.variants[label].agent if label in manifest.variants else label


def arm_without(name: str, arm: Arm, manifest: RunManifest) -> Arm:
    """What the variants that differ only in this setting have in common."""
    typed = manifest.variants[arm.agent].typed
    others = (f"{other}={text}" for other, text in typed.items() if other != name)
    return Arm(":".join([agent_of(arm.agent, manifest), *others]), arm.model)


def by_wording(results: Results) -> dict[str, Results]:
    variants = results.manifest.variants
    return {
        wording: results.only([label for label, variant in variants.items() if variant.typed.get("wording") == wording])
        for wording in results.manifest.varied.get("wording", ())
    }


def rivals_in_verdict(results: Results) -> Results:
    """Those of the first wording, since to take each agent's best would reward luck; and one of any that are alike."""
    results = next(iter(by_wording(results).values()), results)
    if not results.manifest.variants or results.manifest.stopping_rule:
        return results
    distinct: dict[tuple[str, str], str] = {}
    for label in results.manifest.grid.agents:
        outcomes = results.episodes.loc[results.episodes["agent"] == label, _OUTCOMES]
        distinct.setdefault((agent_of(label, results.manifest), outcomes.to_csv(index=False)), label)
    return results.only(distinct.values())
