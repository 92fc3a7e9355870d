"""Have gepa write instructions from the reasons for a candidate's failures."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from planfirst.experiments.tuning.account import Account, Sample, Trial
from planfirst.experiments.tuning.candidates import Candidate, rules_change
from planfirst.tasks.suite import Task

BATCH = 3  # tasks that the tuner reads at a time
LONGEST_RULES = 2000  # characters. Every request pays for them
TRIES = 6  # new instructions that the allowance should be able to test
MOST_IDLE_ROUNDS = 30  # in a row, in which no failure was left to learn from

_RULES = "rules"
_BETWEEN_TAGS = re.compile(r"(?s).*<advice>(.*?)(?:</advice>|$)")


def rewrite(account: Account, start: Candidate, tasks: Sequence[Task], allowance: float, seed: int) -> list[Candidate]:
    """The best two that it found. gepa picks them on few tasks, so they have still to race."""
    trials = allowance / max(account.price_of(start), 1e-9)
    to_judge = min(len(tasks) // 2, max(2, int(trials / TRIES) - BATCH))
    adapter = _Adapter(account, start, account.spent + allowance, to_judge)
    if to_judge < 2 or adapter.must_stop(None):
        return []
    samples = [Sample(task) for task in tasks]
    found: Any = optimize(
        {_RULES: ""},
        trainset=samples[to_judge:],
        valset=samples[:to_judge],
        adapter=cast(Any, adapter),
        reflection_minibatch_size=BATCH,
        stop_callbacks=adapter.must_stop,
        logger=adapter,
        seed=seed,
    )
    if adapter.error:
        raise adapter.error
    scored = list(zip(found.val_aggregate_scores, found.candidates, strict=True))[1:]
    return [adapter.candidate(texts) for _, texts in sorted(scored, key=lambda pair: -pair[0])[:2]]


@dataclass
class _Adapter:
    account: Account
    start: Candidate
    limit: float  # on the account's spending
    to_judge: int
    error: Exception | None = None  # gepa would log a tuner's, and go on
    _spent_by_round: list[float] = field(default_factory=list)

    def candidate(self, texts: Mapping[str, str]) -> Candidate:
        return self.start.with_change(rules_change(texts[_RULES])) if texts[_RULES] else self.start

    def must_stop(self, gepa_state: object) -> bool:
        """A round tries the old instructions and the new on a batch, and may then judge the new."""
        self._spent_by_round.append(self.account.spent)
        is_idle = self._spent_by_round[-MOST_IDLE_ROUNDS:].count(self.account.spent) == MOST_IDLE_ROUNDS
        dearest_round = (2 * BATCH + self.to_judge + 1) * self.account.price_of(self.start)
        return bool(self.error) or is_idle or self.account.spent + dearest_round > self.limit

    def evaluate(
        self, batch: list[Sample], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Trial, Trial]:
        tried = self.candidate(candidate)
        self.account.play([tried], list({sample.task.id: sample for sample in batch}.values()))
        trials = [trial for sample in batch if (trial := self.account.trial(tried, sample))]
        return EvaluationBatch(trials, [trial.value for trial in trials], trials if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: EvaluationBatch[Trial, Trial], components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {_RULES: [{"feedback": trial.feedback} for trial in eval_batch.outputs if trial.value < 1]}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        failures = list(dict.fromkeys(case["feedback"] for case in reflective_dataset[_RULES]))
        try:
            advice = _BETWEEN_TAGS.match(self.account.ask_tuner(candidate[_RULES], failures))
        except Exception as error:
            self.error = error
            raise
        rules = advice[1].strip() if advice else ""
        return {_RULES: rules if 0 < len(rules) <= LONGEST_RULES else candidate[_RULES]}

    def log(self, message: str) -> None:
        pass
