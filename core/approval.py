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
    def refusal(self) -> str:
        """What the model is told."""
        reason = f" The reason: {self.reason}" if self.reason else ""
        return f"The call to {self.tool} needed a person's approval, and was declined. It was not made.{reason}"


class Paused(BaseException):
    """Ends the work until a person has decided. As with a cancellation, no agent should take it for a failure."""


@dataclass
class Approvals:
    decisions: Sequence[Decision] = ()  # that a person has made
    can_pause: bool = False  # an experiment cannot, so every call is approved
    pending: list[PendingCall] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._unused = [decision for decision in self.decisions if decision.is_approved]

    def undecided(self, calls: Sequence[tuple[str, Arguments]]) -> list[tuple[str, Arguments]]:
        """A call that has been declined is not asked about again."""
        approved = [_key(each.tool, each.arguments) for each in self._unused]
        declined = {_key(each.tool, each.arguments) for each in self.decisions if not each.is_approved}
        left = []
        for call in calls:
            if _key(*call) in approved:
                approved.remove(_key(*call))
            elif _key(*call) not in declined:
                left.append(call)
        return left

    def is_approved(self, tool: str, arguments: Arguments) -> bool:
        return any(_key(each.tool, each.arguments) == _key(tool, arguments) for each in self._unused)

    def ask(self, calls: Sequence[tuple[str, Arguments]], recorder: Recorder) -> None:
        """Raises `Paused`, unless all are decided."""
        if not (calls := self.undecided(calls)):
            return
        if not self.can_pause:
            self._unused += [Decision(tool, arguments, is_approved=True) for tool, arguments in calls]
            listed = "\n".join(_key(*call) for call in calls)
            recorder.add(make_note(recorder.next_id(), "approval", listed))
            return
        listed_already = [_key(each.tool, each.arguments) for each in self.pending]  # by another branch of a plan
        for tool, arguments in calls:
            if _key(tool, arguments) not in listed_already:
                self.pending.append(PendingCall(f"call_{len(self.decisions) + len(self.pending) + 1}", tool, arguments))
        raise Paused

    def take(self, tool: str, arguments: Arguments, recorder: Recorder) -> Decision:
        """The decision on a call that is about to be made. An approval is used up."""
        self.ask([(tool, arguments)], recorder)
        key = _key(tool, arguments)
        for place, each in enumerate(self._unused):
            if _key(each.tool, each.arguments) == key:
                return self._unused.pop(place)
        return next(each for each in self.decisions if _key(each.tool, each.arguments) == key and not each.is_approved)


def _key(tool: str, arguments: Arguments) -> str:
    """As JSON, since to Python 1 and True are equal."""
    return f"{tool} {json.dumps(arguments, sort_keys=True, ensure_ascii=False)}"
