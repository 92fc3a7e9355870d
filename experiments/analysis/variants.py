"""The variants that `--vary` made, as columns and as groups."""

import pandas as pd

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.manifest import RunManifest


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


def label_without(name: str, label: str, manifest: RunManifest) -> str:
    """What the variants that differ only in this setting have in common."""
    typed = manifest.variants[label].typed if label in manifest.variants else {}
    others = (f"{other}={text}" for other, text in typed.items() if other != name)
    return ":".join([agent_of(label, manifest), *others])


def by_wording(results: Results) -> dict[str, Results]:
    variants = results.manifest.variants
    return {
        wording: results.only([label for label, variant in variants.items() if variant.typed["wording"] == wording])
        for wording in results.manifest.varied.get("wording", ())
    }


def in_first_wording(results: Results) -> Results:
    """The verdict is about that. To take each agent's best wording would reward luck."""
    return next(iter(by_wording(results).values()), results)
