"""What each model call's tokens were for. The recorded count is the truth, and our estimates only share it out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from planfirst.messages import Usage
from planfirst.traces.conversations import up_to_last_reply
from planfirst.traces.record import Conversation, History, Step

_MOST_STRETCH = 1.5  # tokenizers differ by less. Input beyond that is text which the traces do not hold


@dataclass(slots=True)
class Tokens:
    """One call's input, in the order in which a server reads it. The parts add up to `usage.input`."""

    usage: Usage
    unrecorded: float
    tools: float
    instructions: float
    examples: float
    history: float
    results: float
    scale: float  # real tokens for each one that we estimate
    shown: History | None  # the worked examples

    @property
    def surely_unrecorded(self) -> float:
        """Whatever the tokenizer."""
        return max(0.0, self.usage.input - _MOST_STRETCH * (self.usage.input - self.unrecorded))

    @property
    def fixed(self) -> float:
        """What opens every call of this agent."""
        return self.unrecorded + self.tools + self.instructions + self.examples


def count_tokens(conversations: Sequence[Conversation]) -> dict[Step, Tokens]:
    steps = [step for conversation in conversations for step in conversation.steps]
    examples = _find_examples(steps)
    counted: dict[Step, Tokens] = {}
    for step in steps:
        earlier = counted.get(step.previous) if step.previous else None
        counted[step] = _count(step, earlier.shown if earlier else examples.get(step))
    return counted


def _find_examples(steps: Sequence[Step]) -> dict[Step, History]:
    """Exchanges that no recorded call wrote, and that stand before several first messages."""
    openings = {step: up_to_last_reply(step.call.prompt.history) for step in steps if step.previous is None}
    uses = Counter(openings.values())
    return {step: opening for step, opening in openings.items() if opening and opening.before and uses[opening] > 1}


def _count(step: Step, shown: History | None) -> Tokens:
    prompt, reply = step.call.prompt, step.call.reply
    tools = prompt.tools.total_tokens if prompt.tools else 0.0
    instructions = prompt.instructions.tokens if prompt.instructions else 0.0
    messages, results = (prompt.history.tokens, prompt.history.result_tokens) if prompt.history else (0.0, 0.0)
    if shown and (shown.result_tokens > results or shown.tokens - shown.result_tokens > messages - results):
        shown = None  # they have been trimmed away
    examples = shown.tokens if shown else 0.0
    results -= shown.result_tokens if shown else 0.0

    seen = tools + instructions + messages
    usage = step.call.usage or Usage(round(seen), round(reply.tokens) if reply else 0, estimated=True)
    scale = usage.input / seen if seen and usage.input <= _MOST_STRETCH * seen else 1.0
    return Tokens(
        usage,
        unrecorded=max(0.0, usage.input - seen * scale),
        tools=tools * scale,
        instructions=instructions * scale,
        examples=examples * scale,
        history=(messages - examples - results) * scale,
        results=results * scale,
        scale=scale,
        shown=shown,
    )
