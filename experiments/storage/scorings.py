"""How a run's scores were made. Each set that rescoring replaces is kept with one of these."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from planfirst.experiments.storage.manifest import Aspect, Fingerprint, RunManifest

SCORING_ASPECTS = (Aspect.SCORER, Aspect.SCORER_DEPENDENCIES, Aspect.JUDGE)


@dataclass(frozen=True)
class ScoringRecord:
    """The parts of the manifest that say how the scores were made."""

    scorer: str | None  # as in the settings
    judge: str | None
    rules: int
    model_judged: bool
    fingerprint: Fingerprint
    default_prompts: dict[str, str]  # the judge's

    @classmethod
    def of(cls, manifest: RunManifest) -> Self:
        fingerprint = {aspect: manifest.fingerprint.get(aspect, {}) for aspect in SCORING_ASPECTS}
        fingerprint[Aspect.PROMPT] = judge_prompts(manifest.fingerprint.get(Aspect.PROMPT, {}))
        scorer, judge = manifest.settings.get("scorer"), manifest.settings.get("judge")
        prompts = judge_prompts(manifest.defaults.prompts)
        return cls(scorer, judge, manifest.scoring_rules, manifest.model_judged, fingerprint, prompts)

    def applied_to(self, manifest: RunManifest) -> RunManifest:
        prompts = manifest.fingerprint.get(Aspect.PROMPT, {}) | self.fingerprint[Aspect.PROMPT]
        return replace(
            manifest,
            settings=manifest.settings | {"scorer": self.scorer, "judge": self.judge},
            scoring_rules=self.rules,
            model_judged=self.model_judged,
            fingerprint=manifest.fingerprint | self.fingerprint | {Aspect.PROMPT: prompts},
            defaults=replace(manifest.defaults, prompts=manifest.defaults.prompts | self.default_prompts),
        )

    @property
    def spec(self) -> str:
        """The scorer in force. Where the settings name none, the suite chose it."""
        return self.scorer or str(self.fingerprint[Aspect.SCORER].get("", "auto"))

    @property
    def name(self) -> str:
        return f"{self.spec} with --judge {self.judge}" if self.judge else self.spec


def judge_prompts(templates: Mapping[str, Any]) -> dict[str, Any]:
    return {name: text for name, text in templates.items() if name.startswith(("judge.", "stance.", "preference."))}
