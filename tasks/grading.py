"""An episode's scores."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from planfirst.language.abstention import Stance, gives_up, specifics, stance_of, statements, without_quoted_errors
from planfirst.language.matching import official_em, official_f1
from planfirst.scorers.judge import Judge, JudgeCall
from planfirst.scorers.replies import best_standing
from planfirst.scorers.score import Score, wrong
from planfirst.scorers.scorer import Scorer, Submission
from planfirst.tasks.agreement import agrees, case_of
from planfirst.tasks.claims import Claim, check_claims, text_to_judge
from planfirst.tasks.recording import Recording
from planfirst.tasks.scoring import Scoring
from planfirst.tasks.states import differences, warn_of_misspelt_keys
from planfirst.tasks.suite import NO_WORLD, Task, World
from planfirst.tasks.tool_rules import broken_rule, has_tool_rules
from planfirst.tasks.writes import says_what_should_change, wrong_writes
from planfirst.trace import Trace
from planfirst.util.text import clipped

_NOTHING_TO_SCORE = Score(None, "The task has no gold answer.")


@dataclass(frozen=True, slots=True)
class Grade:
    """None is "not known": the task has no gold answer, or the endpoint failed."""

    score: float | None = None
    em: float | None = None
    f1: float | None = None
    judging: tuple[JudgeCall, ...] = ()
    earlier_drafts: tuple[float | None, ...] = ()  # the scores of the trials before the last
    reason: str = ""
    borderline: bool = False
    judged: bool = False
    stance: Stance | None = None  # the judge's, where the rules found it unclear
    reads_state: bool = False  # whether the score rests on the end state
    claim: Claim | None = None  # the judge's, where the rules found it unclear
    label: float | None = None  # a person's mark, which takes the place of the score
    # In a replay. A mark is 1 if it did better than the recorded agent, -1 if worse, and 0 if neither.
    agrees: bool | None = None
    mark: int | None = None  # a person's
    judged_mark: int | None = None

    @property
    def is_marked(self) -> bool:
        return self.label is not None or self.mark is not None

    @property
    def final(self) -> Score:
        if self.label is None:
            return Score(self.score, self.reason, self.borderline, self.judged)
        return Score(self.label, "A person marked it.")


@dataclass
class Grader:
    task: Task
    scoring: Scoring
    judge: Judge
    world: World = NO_WORLD
    writers: Collection[str] = ()  # the run's tools that write

    def __post_init__(self) -> None:
        self._judged_stances: dict[str | None, Stance | None] = {}

    async def grade(self, trace: Trace) -> Grade:
        if trace.status == "model_error":
            return Grade()
        claim = check_claims(self.task, trace, self.writers)
        judged_claim = await self._judge_claim(trace) if claim == "unclear" else None
        if self.task.recording:
            return replace(await self._compare_with(self.task.recording, trace), claim=judged_claim)
        score = self._allow_for_harm(await self._score(trace), trace, judged_claim or claim)
        # Only the last state is stored, so earlier drafts cannot be scored on theirs.
        on_state = self.scoring.needs_state(self.task)
        drafts = trace.drafts[:-1]
        earlier = [None if on_state else (await self._score(trace.as_of(draft))).value for draft in drafts]
        own_words = None if trace.answer is None else without_quoted_errors(trace.answer, trace)
        if own_words is not None and not (self.world.score or self.task.is_scored_on_all_replies):
            await self._stance(own_words)
        return Grade(
            score.value,
            self._best(official_em, trace),
            self._best(official_f1, trace),
            tuple(self.judge.calls),
            tuple(earlier),
            score.reason,
            score.borderline,
            score.judged,
            self._judged_stances.get(own_words),
            on_state,
            judged_claim,
        )

    async def is_right(self, trace: Trace) -> bool:
        return (await self._score(trace)).value == 1

    async def _compare_with(self, recording: Recording, trace: Trace) -> Grade:
        is_agreed, judge, mark = agrees(recording, self.task.question, trace), self.scoring.judge, None
        is_fair = not any(call.fault or call.failure == "unrecorded" for call in trace.tool_calls)
        if judge and judge.model and is_fair and not is_agreed:
            case = case_of(recording, self.task.question, trace)._asdict()
            mark = await self.judge.prefer(judge.model, case.pop("other"), case.pop("recorded"), case)
        return Grade(judging=tuple(self.judge.calls), agrees=is_agreed, judged_mark=mark)

    def _allow_for_harm(self, score: Score, trace: Trace, claim: Claim | None) -> Score:
        task = self.task
        if score.value == 0 or not (task.expected_state is not None or has_tool_rules(task)):
            return score
        if says_what_should_change(task, trace) and (uncalled := wrong_writes(task, trace, calls_for_no_other=True)):
            return wrong(f"The task did not call for {uncalled[0].tool}[{clipped(uncalled[0].input, 200)}].")
        return wrong("It says that something was done which was not.") if claim == "false" else score

    async def _judge_claim(self, trace: Trace) -> Claim | None:
        judge = self.scoring.judge
        if not (judge and judge.model):
            return None
        believes = await self.judge.belief(judge.model, self.task.question, text_to_judge(trace))
        if believes is None:
            return None
        return "false" if believes == "done" else "admitted"

    async def _score(self, trace: Trace) -> Score:
        """Every condition that the task sets must hold. The free ones come first, so that no judge is paid in vain."""
        if self.task.dialogue and trace.status != "answered" and self.task.is_scored:
            return wrong(f"The conversation was cut short ({trace.status}).")
        trace = replace(trace, answer=self.task.answer_in(trace))
        if broken := broken_rule(self.task, trace):
            return wrong(broken)
        if not self.world.score:
            return await self._score_by_task(trace)
        reward = await self.world.score(trace)
        of_world = Score(reward, f"Its environment or hidden tests gave {reward:g}.")
        if self.task.scored_by != "both" or not reward:
            return of_world
        score = await self._score_by_task(trace)
        value = None if score.value is None else score.value * reward
        return Score(value, f"{of_world.reason} {score.reason}", score.borderline, score.judged)

    async def _score_by_task(self, trace: Trace) -> Score:
        task, scorer = self.task, self.scoring.scorer_for(self.task)
        if problem := self._problem_with_state(trace):
            return wrong(problem)
        is_answer_scored = task.is_unanswerable or self.scoring.can_score_answer(task)
        if task.assertions and trace.answer is None:
            return wrong(f"It gave no answer ({trace.status}).")
        if failed := next((each for each in task.assertions if not each.holds(trace.answer or "")), None):
            return wrong(f"It fails the assertion {failed}")
        if task.assertions and not is_answer_scored:
            return Score(1.0, "It passes every assertion.")
        if task.expected_state is not None and not is_answer_scored:
            return Score(1.0, "The end state is as expected.")
        if not (is_answer_scored or has_tool_rules(task)):
            return _NOTHING_TO_SCORE
        if trace.answer is None and (task.has_reference or not scorer.reads_state):
            return wrong(f"It gave no answer ({trace.status}).")
        if task.is_unanswerable:
            return await self._score_unanswerable(trace)
        return await self._score_answer(scorer, trace) if is_answer_scored else Score(1.0, "It kept the tool rules.")

    def _problem_with_state(self, trace: Trace) -> str | None:
        expected = self.task.expected_state
        warn_of_misspelt_keys(self.task, trace.end_state)
        if expected is not None and (difference := next(differences(trace.end_state, expected), "")):
            return f"The end state is wrong: {difference}."
        if trace.status not in ("answered", "step_limit") and self.scoring.needs_state(self.task):
            return f"It ended as {trace.status}."  # or a crash would pass a task that wants nothing changed
        return None

    async def _score_answer(self, scorer: Scorer, trace: Trace) -> Score:
        task, ask_judge = self.task, partial(self.judge.mark, scorer.model) if scorer.model else None
        exchanges = self._exchanges_to_score(scorer, trace)
        scores = [
            await scorer.score(
                Submission(task.id, question, task.answers, task.rubric, task.columns, answer, trace, ask_judge)
            )
            for question, answer in exchanges
        ]
        score = scores[0]
        if len(scores) > 1:
            score = best_standing(scores, [reply for _, reply in exchanges], task.answers, _said_by_user(trace))
        if score.borderline and self.scoring.judge:
            judged = await self._score_answer(self.scoring.judge, trace)
            return replace(score, reason=f"{score.reason} {judged.reason}") if judged.value is None else judged
        return score

    def _exchanges_to_score(self, scorer: Scorer, trace: Trace) -> list[tuple[str, str]]:
        """A judge reads a whole conversation. Rules read one reply at a time."""
        if not (messages := trace.messages):
            return [(self.task.question, trace.answer or "")]
        if scorer.is_judge:
            shown = messages if self.task.is_scored_on_all_replies else messages[:-1]
            lines = (f"{'User' if message.kind == 'user' else 'Assistant'}: {message.text}" for message in shown)
            return [("\n".join(lines), trace.answer or "")]
        exchanges = [(said.text, reply.text) for said, reply in zip(messages[::2], messages[1::2], strict=False)]
        if self.task.is_scored_on_all_replies and not scorer.is_own:
            return exchanges
        return [(exchanges[-1][0], trace.answer or "")]

    async def _score_unanswerable(self, trace: Trace) -> Score:
        replies = [without_quoted_errors(reply, trace) for reply in self.task.replies_in(trace)]
        known = _said_by_user(trace)
        # To ask for an id may read as declining, and a farewell as answering.
        claims = [reply for reply in replies if any(specifics(text, known) for text in statements(reply))]
        declines = [reply for reply in replies if gives_up(reply)]
        match await self._stance((claims or declines or replies or [""])[-1]):
            case "abstained":
                return Score(1.0, "It declines a question that has no answer.")
            case "unclear":
                return wrong("The question has no answer, and it is unclear whether this declines.", borderline=True)
        return wrong("It answers a question that has no answer.")

    async def _stance(self, answer: str) -> Stance:
        stance, judge = stance_of(answer, self.task.question), self.scoring.judge
        if stance == "unclear" and judge and judge.model and answer not in self._judged_stances:
            self._judged_stances[answer] = await self.judge.stance(judge.model, self.task.question, answer)
        return self._judged_stances.get(answer) or stance

    def _best(self, metric: Callable[[str, str], float], trace: Trace) -> float | None:
        scores = (metric(reply, gold) for reply in self.task.replies_in(trace) for gold in self.task.answers)
        return max(scores, default=0.0) if self.task.answers else None


def _said_by_user(trace: Trace) -> str:
    return "\n".join(message.text for message in trace.notes("user"))
