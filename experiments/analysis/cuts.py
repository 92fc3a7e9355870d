"""Text that a model read only part of, and what the run might have shown without those cuts.

We cut a result that is over the limit, and a server may cut a prompt that is longer than its context.
"""

from dataclasses import replace

from planfirst.experiments.analysis.results import COSTS, Results
from planfirst.experiments.storage.records import Arm


def as_if_uncut(results: Results, arm: Arm) -> Results | None:
    """The arm is right, and does no harm, wherever it failed after a cut. None if it never did."""
    episodes = results.episodes
    was_cut = episodes["dropped_tokens"] > 0
    if not _is_cut_on_purpose(results, arm):
        was_cut |= episodes["results_cut"] > 0
    was_cut &= (episodes["agent"] == arm.agent) & (episodes["model"] == arm.model)
    is_wrong = was_cut & (episodes["score"] < 1)
    disagrees = was_cut & ~episodes["agrees"].fillna(True).astype(bool)
    has_failed = is_wrong | disagrees
    if not has_failed.any():
        return None
    mended = episodes.assign(
        score=episodes["score"].mask(is_wrong, 1.0),
        agrees=episodes["agrees"].mask(disagrees, True),
        false_claim=episodes["false_claim"].mask(has_failed, False),
        wrong_writes=episodes["wrong_writes"].mask(has_failed, 0),
    )
    return replace(results, episodes=mended)


def as_if_charged_in_full(results: Results) -> Results | None:
    """Each episode pays for what the server dropped, which had made it seem cheaper. None if nothing was dropped."""
    episodes = results.episodes
    if not episodes["dropped_tokens"].any():
        return None
    growth = 1 + episodes["dropped_tokens"] / (episodes["input_tokens"] + episodes["output_tokens"]).clip(lower=1)
    charged = {name: episodes[name] * growth for name in COSTS}
    charged["input_tokens"] = episodes["input_tokens"] + episodes["dropped_tokens"]
    return replace(results, episodes=episodes.assign(**charged))


def _is_cut_on_purpose(results: Results, arm: Arm) -> bool:
    """With --vary, what a lower limit costs is the very question."""
    variants = results.manifest.variants
    limits = {label: variant.values.get("observation_limit", 0) for label, variant in variants.items()}
    return arm.agent in limits and limits[arm.agent] < max(limits.values())
