"""What a suite is made of."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from planfirst.errors import InputError, unknown
from planfirst.task_input import Example, Stub, TaskKind
from planfirst.tasks.assertions import Assertion
from planfirst.tasks.recording import Recording
from planfirst.tool_wrappers import Wrapper
from planfirst.tools.corpus import Source
from planfirst.toolspec import Tool
from planfirst.trace import Trace
from planfirst.util.text import digest, fold

MOST_SLICES = 100

# Raise this when a file that could be read is read differently. A run of another version is refused, not extended.
READER_VERSION = 2


@dataclass(frozen=True, slots=True)
class Dialogue:
    """The user's side of a conversation: scripted messages, then a model that plays the scenario if there is one."""

    turns: tuple[str, ...] = ()
    scenario: str = ""  # no agent sees it
    scored_on: Literal["last", "all"] = "last"  # of the agent's replies


@dataclass(frozen=True, slots=True)
class Task:
    id: str
    question: str
    answers: tuple[str, ...] = ()  # any one of them is right
    columns: Mapping[str, str] = field(default_factory=dict)  # to slice results by
    max_steps: int | None = None
    private: Mapping[str, Any] = field(default_factory=dict)  # for scorers and worlds; no agent sees it
    stub: Stub | None = None  # of a programming task
    scorer: str | None = None  # its own, in place of the run's
    expected_state: Any = None  # what the end state must hold
    scored_by: Literal["scorer", "world", "both"] | None = None  # None: by its world if it has one
    assertions: tuple[Assertion, ...] = ()  # the answer must pass them all
    dialogue: Dialogue | None = None  # with this, `question` is only what reports call the task
    recording: Recording | None = None  # of the turn that it replays
    tool_context: Any = None  # JSON values for its tools; no agent sees it

    @property
    def conversation(self) -> str:
        """Tasks that share this are not independent."""
        return self.recording.conversation if self.recording else self.id

    @property
    def has_simulated_user(self) -> bool:
        return bool(self.dialogue and self.dialogue.scenario)

    @property
    def rubric(self) -> str | None:
        return None if self.scored_by == "world" else self.private.get("rubric")

    @property
    def is_unanswerable(self) -> bool:
        return self.scored_by != "world" and bool(self.private.get("unanswerable"))

    @property
    def is_scored(self) -> bool:
        conditions = self.private.keys() - {"may_call"}
        return bool(self.answers or conditions or self.scorer or self.assertions) or self.expected_state is not None

    @property
    def has_reference(self) -> bool:
        """Whether it says what a right answer is."""
        return bool(self.answers or self.rubric or self.is_unanswerable or self.assertions)

    @property
    def is_scored_on_all_replies(self) -> bool:
        return self.dialogue is not None and self.dialogue.scored_on == "all"

    def replies_in(self, trace: Trace) -> list[str]:
        """Those that are scored."""
        if trace.answer is None:
            return []
        return [reply.text for reply in trace.notes("reply")] if self.is_scored_on_all_replies else [trace.answer]

    def answer_in(self, trace: Trace) -> str | None:
        """The text that is scored."""
        return None if trace.answer is None else "\n\n".join(self.replies_in(trace))

    @property
    def asked(self) -> str:
        """A hash of all that an agent and its tools are told. It is the same wherever the task stands in its file."""
        recorded = [asdict(self.recording)] if self.recording else []
        context = [] if self.tool_context is None else [self.tool_context]
        dialogue = self.dialogue and (self.dialogue.turns, self.dialogue.scenario)
        return digest(self.question, dialogue, *recorded, *context)

    @property
    def content(self) -> str:
        """The same, with all that it is scored on."""
        scored_on = self.dialogue and self.dialogue.scored_on
        return digest(
            self.asked, self.answers, self.private, self.scorer, self.expected_state, self.assertions, scored_on
        )


@dataclass(frozen=True)
class Draw:
    """What the run asks of a suite."""

    seed: int = 0
    limit: int | None = None
    sandbox: str = "bubblewrap"


@dataclass(frozen=True)
class World:
    """Tools that belong to one episode, and the score that their state earns."""

    tools: Sequence[Tool]
    score: Callable[[Trace], Awaitable[float]] | None = None
    opening: str = ""  # what the agent sees at the start, above its task
    read_state: Callable[[], Awaitable[object]] | None = None
    replay: Wrapper | None = None  # answers its tools' calls from recordings


NO_WORLD = World(())


@dataclass(frozen=True)
class Suite:
    tasks: Sequence[Task]
    scorer: str = "auto"
    examples: tuple[Example, ...] = ()
    instructions: str = ""
    max_steps: int = 7
    shots: int | None = None  # how many examples are shown unless --shots says. None is all
    corpus: Source | None = None
    tools: tuple[str, ...] = ()  # built-in tools, beside Search and Lookup where there is a corpus
    world: Callable[[Task], AbstractAsyncContextManager[World]] | None = None
    world_tools: Sequence[Tool] = ()  # as each world will offer them
    kind: TaskKind = "question"
    check: Callable[[], Coroutine[Any, Any, None]] | None = None  # raises `InputError` if its worlds cannot work here
    by: str | None = None  # the column that its results are always sliced by
    has_state: Callable[[], bool] = lambda: False  # whether its worlds expose one
    shuffled: bool = False  # already in a seeded order, to be kept
    columns_read: Mapping[str, str] = field(default_factory=dict)  # a column of a user's file -> its role


def slices(tasks: Iterable[Task], column: str) -> dict[str, list[str]]:
    """The tasks' ids, by their value in a column."""
    tasks = list(tasks)
    names = {fold(name): name for task in tasks for name in task.columns}
    if fold(column) not in names:
        raise unknown("column for --by:", column, names.values())
    ids: dict[str, list[str]] = {}
    for task in tasks:
        ids.setdefault(task.columns.get(names[fold(column)]) or "(blank)", []).append(task.id)
    if len(ids) > MOST_SLICES:
        raise InputError(
            f"--by {column} would make {len(ids)} slices. Choose a column with up to {MOST_SLICES} values."
        )
    # Whole numbers sort by their length first, so that 9 comes before 10.
    order = sorted(ids, key=lambda value: (len(value) if value.isdigit() else 0, value))
    return {value: ids[value] for value in order}
