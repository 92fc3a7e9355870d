"""Calls that wait for a person. An approval is for one call, with exactly those arguments."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from planfirst.recorder import Recorder
from planfirst.toolspec import Arguments
from planfirst.trace import make_note


@dataclass(frozen=True)
class PendingCall:
    id: str
    tool: str
    arguments: Arguments  # with the defaults


@dataclass(frozen=True)
class Decision:
    tool: str
    arguments: Arguments
    is_approved: bool
    reason: str = ""  # for declining

    @property
    def key(self) -> str:
        return _key(self.tool, self.arguments)

    @property
    def refusal(self) -> str:
        """What the model is told."""
        reason = f" The reason: {self.reason}" if self.reason else ""
        return f"Not allowed: this call to {self.tool} was declined by a person, so it was not made.{reason}"


class Paused(BaseException):
    """Ends the work until a person has decided. As with a cancellation, no agent should take it for a failure."""


@dataclass
class Approvals:
    decisions: Sequence[Decision] = ()  # that a person has made
    can_pause: bool = False  # an experiment cannot, so every call is approved
    pending: list[PendingCall] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.unused = list(self.decisions)
        self._declined = {decision.key: decision for decision in self.decisions if not decision.is_approved}

    def undecided(self, calls: Sequence[tuple[str, Arguments]]) -> list[tuple[str, Arguments]]:
        """A call that has been declined is not asked about again."""
        unused, left = [decision.key for decision in self.unused], []
        for call in calls:
            if _key(*call) in unused:
                unused.remove(_key(*call))
            elif _key(*call) not in self._declined:
                left.append(call)
        return left

    def ask(self, calls: Sequence[tuple[str, Arguments]], recorder: Recorder) -> None:
        """Raises `Paused`, unless all are decided."""
        if not (calls := self.undecided(calls)):
            return
        if not self.can_pause:
            self.unused += [Decision(tool, arguments, is_approved=True) for tool, arguments in calls]
            listed = "\n".join(_key(*call) for call in calls)
            recorder.add(make_note(recorder.next_id(), "approval", listed))
            return
        listed_already = [_key(each.tool, each.arguments) for each in self.pending]  # by another branch of a plan
        for tool, arguments in calls:
            if _key(tool, arguments) not in listed_already:
                self.pending.append(PendingCall(f"call_{len(self.decisions) + len(self.pending) + 1}", tool, arguments))
        raise Paused

    def take(self, tool: str, arguments: Arguments, recorder: Recorder) -> Decision:
        """The decision on a call that is about to be made. Those on equal calls are used up in their order."""
        self.ask([(tool, arguments)], recorder)
        key = _key(tool, arguments)
        for place, decision in enumerate(self.unused):
            if decision.key == key:
                return self.unused.pop(place)
        return self._declined[key]


def _key(tool: str, arguments: Arguments) -> str:
    """As JSON, since to Python 1 and True are equal."""
    return f"{tool} {json.dumps(arguments, sort_keys=True, ensure_ascii=False)}"
