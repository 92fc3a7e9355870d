"""What an agent is told: the question, the instructions and the worked examples. Never the answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from planfirst.references import StepResult, resolve

WORKER = "LLM"
USUAL_MAX_STEPS = 7

_CAPABLE_PROVIDERS = ("openai", "azure", "anthropic", "gemini", "deepseek")

# What is scored: an answer, what the agent did to its environment, or a program.
TaskKind = Literal["question", "environment", "code"]
# How a plan's steps are written: as `Tool[input]`, or as Python expressions.
Notation = Literal["paper", "python"]


@dataclass(frozen=True)
class ExampleStep:
    """One step of a worked example. `#E1` in `thought` or `input` stands for the first step's observation.

    If that is JSON, `#E1.id` stands for one of its fields.
    """

    thought: str
    tool: str
    input: str
    observation: str
    finding: str = ""  # what the observation taught, in a sentence


@dataclass(frozen=True)
class PythonStep:
    """One step of a worked example's plan in Python."""

    thought: str
    code: str
    result: str


@dataclass(frozen=True)
class Example:
    """A solved question in a neutral form, which each architecture renders in its own way."""

    question: str
    steps: tuple[ExampleStep, ...]
    answer: str
    approach: str = ""  # the whole way to the answer in a sentence, as a first thought
    # The same solution for the agents that write Python. Where one is left out, it is made from the steps.
    plan: tuple[PythonStep, ...] = ()
    script: str = ""
    made_up_tools: Mapping[str, str] = field(default_factory=dict, hash=False)  # that only it has: each one's parameter
    learnt: bool = False  # from a run's task, which is then left out of later runs

    @property
    def needs_no_tool(self) -> bool:
        return not (self.steps or self.plan or self.script)

    def resolve(self, text: str) -> str:
        return resolve(text, {f"E{n}": StepResult.of_text(step.observation) for n, step in enumerate(self.steps, 1)})

    def interleaved(self) -> tuple[list[ExampleStep], str]:
        """The steps of an agent that reads as it goes, and its closing thought.

        It needs no worker to read for it, and each of its thoughts opens with the last finding.
        """
        steps: list[ExampleStep] = []
        findings = [self.approach]
        for step in self.steps:
            if step.tool != WORKER:
                thought = " ".join(filter(None, [*findings, self.resolve(step.thought)]))
                steps.append(ExampleStep(thought, step.tool, self.resolve(step.input), step.observation))
                findings = []
            findings.append(step.finding)
        return steps, " ".join(filter(None, findings)) or "That settles it."


@dataclass(frozen=True)
class Stub:
    """What a programming task shows of the function that it wants."""

    language: str
    name: str
    code: str  # imports, helpers and the signature


@dataclass(frozen=True)
class TaskInput:
    question: str
    instructions: str = ""
    examples: tuple[Example, ...] = ()
    max_steps: int = USUAL_MAX_STEPS
    kind: TaskKind = "question"
    stub: Stub | None = None
    examples_are_optional: bool = False  # they only teach our formats, which a capable model does not need

    def examples_for(self, model: str) -> tuple[Example, ...]:
        return () if self.examples_are_optional and is_capable(model) else self.examples


def is_capable(model: str) -> bool:
    """Any other model may be small."""
    provider, slash, _ = model.partition("/")
    return bool(slash) and provider in _CAPABLE_PROVIDERS
