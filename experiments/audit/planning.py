"""Forecast the calls that `rewoo` and `code-plan` would have made in place of each recorded turn."""

from collections import defaultdict
from dataclasses import dataclass

from planfirst.experiments.audit.shapes import Node
from planfirst.experiments.audit.tally import Tally, Traffic, parallel_wait
from planfirst.prompts import Prompts
from planfirst.runtime.shapes import is_a_sample, shape_of
from planfirst.schemas import results_in_words
from planfirst.traces.conversations import tool_waits
from planfirst.traces.failures import failure_of
from planfirst.traces.record import Step, Toolset, Turn, estimate_tokens
from planfirst.util.values import data_of

_SAMPLES = 20  # of each tool's results, to learn their shape from
_BARE_ANSWER = 20  # tokens. A script can print one that is no longer, and then needs no second call
_READING_PROMPT, _READING_REPLY = 60, 15  # tokens of a small call that makes one choice, beside the result
# A turn with more choices feels its way, and longer arguments are new text, such as code. Both need the whole history.
_MOST_CHOICES, _LONG_ARGUMENTS = 3, 200


@dataclass(frozen=True)
class Assumptions:
    tools: float  # the size of their definitions in a plan's notation, beside JSON
    examples: float  # and that of worked examples, which also lose a loop's thoughts
    length: float  # of the plan, beside the calls that it replaces
    printed: float  # the share of the results that a script passes on
    is_cautious: bool  # a small model call makes each choice, and a failed tool means a new plan
    repairs: float  # the share of the other plans that are written twice


AT_BEST = Assumptions(tools=0.5, examples=0.45, length=1.0, printed=0.25, is_cautious=False, repairs=0.0)
AT_WORST = Assumptions(tools=1.0, examples=0.7, length=1.5, printed=1.0, is_cautious=True, repairs=0.25)


class Planner:
    """One architecture's forecast. Each role has a prompt of its own, so each has its own place in the cache."""

    def __init__(self, traffic: Traffic, shapes: dict[str, float], *, as_script: bool) -> None:
        self._traffic, self._shapes, self._as_script = traffic, shapes, as_script
        own_words = "script.system" if as_script else "planner.python_system"
        self._plan_prompt = estimate_tokens(Prompts().render(own_words, tools=[], instructions="", solver=True))
        self._solver_prompt = estimate_tokens(Prompts().render("solver.system", instructions=""))
        self._continued = {turn[0].previous for turn, _ in traffic.turns}
        self._added_by_toolset: dict[Toolset | None, float] = {}

    def forecast(self, tally: Tally, assumed: Assumptions) -> None:
        sent: dict[Step | None, tuple[float, float]] = {}  # after a turn's last step: the two roles' latest inputs
        for turn, nodes in self._traffic.turns:
            first, last = turn[0], turn[-1]
            if first.call.prompt.history is None:  # with no content, only the ceiling is known
                tally.add_as_recorded(turn if assumed.is_cautious or len(turn) < 3 else [first, last])
            elif len(turn) == 1 and not (first.call.prompt.tools or first.call.prompt.history.result_tokens):
                tally.add_as_recorded(turn)
            else:
                planned, solved = sent.get(first.previous, (0.0, 0.0))
                planned = self._plan(tally, turn, nodes, assumed, planned)
                if len(turn) > 1:
                    self._run(tally, turn, nodes, assumed)
                    solved = self._solve(tally, turn, assumed, solved)
                sent[last] = (planned, solved)

    def _plan(self, tally: Tally, turn: Turn, nodes: list[Node], assumed: Assumptions, sent_before: float) -> float:
        first, tokens = turn[0], self._traffic.tokens[turn[0]]
        shown_results = tokens.shown.result_tokens * tokens.scale if tokens.shown else 0.0
        shortened = (1 - assumed.tools) * tokens.tools + (1 - assumed.examples) * (tokens.examples - shown_results)
        change = self._added_to(first.call.prompt.tools) - shown_results - shortened
        input = tokens.usage.input + change
        reusable = (sent_before or tokens.fixed + change) if self._traffic.reusable[first] else 0.0
        output, seconds = float(tokens.usage.output), first.call.seconds or 0
        if len(turn) > 1:
            output = self._plan_length(turn, assumed)
            all_steps = sum(step.call.seconds or 0 for step in turn[:-1])
            seconds = min(seconds * output / max(1, tokens.usage.output), all_steps * assumed.length)
            has_a_retry = any(need.name == node.call.name for node in nodes for need in node.needs if failure_of(need))
            repairs = 1.0 if has_a_retry and assumed.is_cautious else assumed.repairs
            tally.add(first, input + output, output, input, seconds, repairs)
        tally.add(first, input, output, reusable, seconds)
        return input

    def _plan_length(self, turn: Turn, assumed: Assumptions) -> float:
        """At best the model thinks only once. At worst it thinks as much as it did."""
        outputs = [self._traffic.tokens[step].usage.output for step in turn[:-1]]
        if assumed.is_cautious:
            return sum(outputs) * assumed.length
        written = [step.call.reply.tokens if step.call.reply else 0 for step in turn[:-1]]
        return outputs[0] + sum(map(min, outputs[1:], written[1:]))

    def _added_to(self, tools: Toolset | None) -> float:
        if tools not in self._added_by_toolset:
            names = tools.tokens if tools else self._shapes
            self._added_by_toolset[tools] = self._plan_prompt + sum(self._shapes.get(name, 0) for name in names)
        return self._added_by_toolset[tools]

    def _run(self, tally: Tally, turn: Turn, nodes: list[Node], assumed: Assumptions) -> None:
        if not assumed.is_cautious:
            tally.seconds += parallel_wait(turn, nodes, [node.level for node in nodes])
            return
        tally.seconds += sum(tool_waits(turn))
        with_calls = {node.step for node in nodes}
        choosing = {node.step for node in nodes if node.kind == "choice" or not node.is_explained}
        writing = {node.step for node in nodes if not node.is_explained and len(node.call.arguments) > _LONG_ARGUMENTS}
        # Calls that were written as text may all be choices.
        needed = [number for number in range(1, len(turn) - 1) if number in choosing or number not in with_calls]
        tokens = self._traffic.tokens
        for number in needed:
            step, usage = turn[number], tokens[turn[number]].usage
            if number in writing or len(needed) > _MOST_CHOICES:
                tally.add(step, usage.input, usage.output, self._traffic.reusable[step], step.call.seconds or 0)
            else:
                news = max(0, usage.input - tokens[turn[number - 1]].usage.input)
                tally.add(step, _READING_PROMPT + news, _READING_REPLY, 0, step.call.seconds or 0)

    def _solve(self, tally: Tally, turn: Turn, assumed: Assumptions, sent_before: float) -> float:
        """The solver is told of no tool, and its examples hold results and no calls."""
        last, tokens = turn[-1], self._traffic.tokens[turn[-1]]
        reply = last.call.reply
        # A conversation needs words for its user, and whole results for its later turns.
        is_terse = self._as_script and not turn[0].previous and last not in self._continued
        if is_terse and reply and estimate_tokens(reply.text.rpartition("Answer:")[2]) <= _BARE_ANSWER:
            return sent_before
        shown_calls = tokens.shown.call_tokens * tokens.scale if tokens.shown else 0.0
        examples = tokens.examples - shown_calls
        change = self._solver_prompt - tokens.tools - shown_calls - (1 - assumed.examples) * examples
        input = tokens.usage.input + change
        if is_terse:
            input -= (1 - assumed.printed) * max(0.0, tokens.results - self._traffic.tokens[turn[0]].results)
        reusable = (sent_before or tokens.fixed + change) if self._traffic.reusable[turn[0]] else 0.0
        tally.add(last, input, tokens.usage.output, reusable, last.call.seconds or 0)
        return input


def shape_sizes(traffic: Traffic) -> dict[str, float]:
    """The tokens that it takes to tell a planner what each tool gives."""
    results: dict[str, list[object]] = defaultdict(list)
    for _, nodes in traffic.turns:
        for node in nodes:
            if node.call.result and len(results[node.call.name]) < _SAMPLES:
                results[node.call.name].append(data_of(node.call.result))
    samples = {name: list(filter(is_a_sample, each)) for name, each in results.items()}
    words = results_in_words({name: shape_of(each) for name, each in samples.items() if each})
    return {name: estimate_tokens(text) for name, text in words.items()}
