"""Results that a model read only part of, and what the run might have shown without those cuts."""

from dataclasses import replace

from planfirst.experiments.analysis.results import Results
from planfirst.experiments.storage.records import Arm


def as_if_uncut(results: Results, arm: Arm) -> Results | None:
    """The arm is right wherever it failed after a cut. None if it never did."""
    episodes = results.episodes
    is_own = (episodes["agent"] == arm.agent) & (episodes["model"] == arm.model)
    was_cut = is_own & (episodes["results_cut"] > 0)
    is_wrong = was_cut & (episodes["score"] < 1)
    disagrees = was_cut & ~episodes["agrees"].fillna(True).astype(bool)
    if not (is_wrong | disagrees).any() or _is_cut_on_purpose(results, arm):
        return None
    scores, agreements = episodes["score"].mask(is_wrong, 1.0), episodes["agrees"].mask(disagrees, True)
    return replace(results, episodes=episodes.assign(score=scores, agrees=agreements))


def _is_cut_on_purpose(results: Results, arm: Arm) -> bool:
    """With --vary, what a lower limit costs is the very question."""
    variants = results.manifest.variants
    limits = {label: variant.values.get("observation_limit", 0) for label, variant in variants.items()}
    return arm.agent in limits and limits[arm.agent] < max(limits.values())
