"""What has been learnt about one server from its errors and replies, never from a list of model names."""

from dataclasses import dataclass, field, replace
from typing import Literal

# What a request can do without. These are stored, so none may be renamed. Each API has its own spelling of them.
Option = Literal[
    "stop",
    "temperature",
    "stream_options",
    "response_format",
    "stream",
    "cache_marks",
    "encrypted_reasoning",  # asking the Responses API for it
    "thinking",  # asking the Messages API for the adaptive kind
    "disabled_thinking",  # turning it off by that name, and not as `between_tools`
    "earlier_reasoning",  # sending it back through Chat Completions
    "system",  # as a message of its own
]

OTHER_CAP_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


@dataclass(frozen=True)
class ServerQuirks:
    asked_cap: int | None = None  # the output cap that the user asked for
    cap: int | None = None
    cap_field: str = "max_tokens"  # in Chat Completions
    left_out: tuple[str, ...] = ()  # options, and cap fields that were rejected
    required: tuple[str, ...] = ()  # reasoning fields that even a worked example must have

    # The rest change no request, so equality ignores them.
    accepted: tuple[tuple[str, ...], ...] = field(default=(), compare=False)  # the sets of options that have worked
    longest_overrun: int = field(default=0, compare=False)  # the most output tokens in a reply that passed the cap
    # The most input tokens that were billed beyond what a request held, as for a file that it named.
    most_unseen_input: int = field(default=0, compare=False)
    service_tiers: tuple[str, ...] = field(default=(), compare=False)  # that its replies have named
    highest_markup: float = field(default=1.0, compare=False)  # of what it charged, to what its price gives
    shortest_cache_hit: int | None = field(default=None, compare=False)  # tokens

    @property
    def cap_was_renamed(self) -> bool:
        return OTHER_CAP_FIELD[self.cap_field] in self.left_out

    @property
    def thinking_off(self) -> str:
        """The Messages API's lowest type of thinking, for this model."""
        return "between_tools" if "disabled_thinking" in self.left_out else "disabled"

    def without(self, *names: str) -> "ServerQuirks":
        """Leaving out the cap's field switches to its other name, and then to no cap."""
        left_out = tuple(dict.fromkeys((*self.left_out, *names)))
        cap_field = OTHER_CAP_FIELD[self.cap_field] if self.cap_field in names else self.cap_field
        return replace(self, cap=None if cap_field in left_out else self.cap, cap_field=cap_field, left_out=left_out)

    def without_history(self) -> "ServerQuirks":
        """Only what changes a request."""
        return ServerQuirks(self.asked_cap, self.cap, self.cap_field, self.left_out, self.required)

    def changes(self) -> list[str]:
        """How requests differ from what was asked for, in words."""
        changes = [_LEFT_OUT_IN_WORDS.get(name, f"`{name}` was not sent") for name in self.left_out]
        changes += [f"turns with no reasoning were given a blank `{name}`" for name in self.required]
        if self.cap != self.asked_cap:
            changes.append(f"the output cap was lowered to {self.cap}" if self.cap else "output had no cap")
        elif self.cap_was_renamed:
            changes.append(f"the output cap was sent as `{self.cap_field}`")
        return changes


_LEFT_OUT_IN_WORDS = {
    "system": "instructions were sent in the first user message",
    "cache_marks": "prompt caching was not asked for",
    "encrypted_reasoning": "encrypted reasoning was not asked for",
    "disabled_thinking": "thinking was turned off with `between_tools`",
    "earlier_reasoning": "reasoning was not sent back",
}
