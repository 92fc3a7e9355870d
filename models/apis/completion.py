"""A reply as it arrives, whole or streamed, and how its text is told from its reasoning."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from planfirst.messages import Finish, NativeCall
from planfirst.util.text import scrub

_FILTERED = ("content_filter", "refusal", "safety", "recitation", "prohibited_content", "blocklist", "spii")
_AT_THE_CAP = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
_MALFORMED = ("malformed_function_call", "unexpected_tool_call", "schema_enforcement_failed")
_THINKING_OPENS = re.compile(r"\s*+(?:<(?:think|thinking|thought)>|\[THINK\])")
_TAG = re.compile(r"[<\[](?P<closes>/)?(?:(?:think|thinking|thought)>|THINK\])")
_IN_A_SENTENCE = re.compile(r"""(?:[^\s.!?。！？\]] |[`"'“‘(「])$""")


@dataclass
class Completion(ABC):
    """Each API has a subclass that reads its own wire format into these fields."""

    refusal: str = ""
    refusal_category: str = ""
    tool_calls: list[Any] = field(default_factory=list)
    finish_reason: str | None = None
    usage: Any = None
    service_tier: str | None = None
    size: int = 0  # of the content, in characters
    has_new_line: bool = False  # since lines were last looked for
    _content: list[str] = field(default_factory=list)
    _side_reasoning: list[str] = field(default_factory=list)  # sent in a field of its own

    @abstractmethod
    def add(self, document: dict[str, Any]) -> None:
        """Read a whole reply, or one event of a stream. Raises a `Failure` if it is an error."""

    @abstractmethod
    def provider_state(self) -> dict[str, Any]:
        """What must be sent back with it, under the API's name. Empty if its text and calls say it all."""

    @property
    def content(self) -> str:
        self._content = ["".join(self._content)]
        return self._content[0]

    @property
    def side_reasoning(self) -> str:
        return "".join(self._side_reasoning)

    @property
    def is_empty(self) -> bool:
        """Whether nothing shows that a model ran. One that chose to write nothing gives a reason for finishing."""
        return not (self.finish_reason or self.size or self.tool_calls or self.refusal or self._side_reasoning)

    @property
    def has_unmarked_reasoning(self) -> bool:
        return not _THINKING_OPENS.match(self.content) and self._closing_tag(self.content, 0) is not None

    def add_text(self, text: str) -> None:
        self._content.append(text)
        self.size += len(text)
        self.has_new_line |= "\n" in text

    def add_reasoning(self, text: Any) -> None:
        if text:
            self._side_reasoning.append(str(text))

    def split(self) -> tuple[str, str]:
        """Give the text and the reasoning. A chat template may have written the opening tag itself."""
        content = self.content
        opening = _THINKING_OPENS.match(content)
        start = opening.end() if opening else 0
        if closing := self._closing_tag(content, start):
            inline, text = content[start : closing.start()], content[closing.end() :]
        else:
            inline, text = (content[start:], "") if opening else ("", content)
        return scrub(text.lstrip("\n") or self.refusal), scrub(self.side_reasoning + inline).strip()

    def _closing_tag(self, content: str, start: int) -> re.Match[str] | None:
        """The tag that ends the reasoning. A reply may also speak of such tags."""
        tags = list(_TAG.finditer(content, start))
        closing = [tag for tag in tags if tag["closes"]]
        real = (tag for tag in closing if not _IN_A_SENTENCE.search(content[max(0, tag.start() - 2) : tag.start()]))
        found = next(real, None)
        if start:
            return found or next(iter(closing), None)
        if found is None or self._side_reasoning or content.count("```", 0, found.start()) % 2:
            return None
        is_a_quoted_pair = any(not tag["closes"] and tag.start() < found.start() for tag in tags)
        return None if is_a_quoted_pair else found

    def written(self) -> str:
        """Everything that the model wrote, for estimating its tokens."""
        return self.side_reasoning + self.content + (json.dumps(self.tool_calls) if self.tool_calls else "")

    def finish(self, *, stop_was_sent: bool) -> Finish:
        reason = str(self.finish_reason).lower()
        if self.refusal or reason.partition(":")[0] in _FILTERED:
            return "refused"
        if reason in _AT_THE_CAP:
            return "length"
        if is_malformed(reason):
            return "malformed"
        text, reasoning = self.split()
        if stop_was_sent and not text.strip() and not self.tool_calls and (reasoning or not self.content):
            return "stop_in_reasoning"
        return "stop"


def is_malformed(finish_reason: Any) -> bool:
    return bool(finish_reason) and any(words in str(finish_reason).lower() for words in _MALFORMED)


def as_tool_call(id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    """A native call in the form that Chat Completions gives it, which is the one that is stored."""
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def read_native_call(written: Any) -> NativeCall:
    """Servers leave out ids, and give arguments as an object or not at all."""
    state = json.dumps(json.loads(scrub(json.dumps(written, ensure_ascii=False))))
    fields = json.loads(state) if isinstance(written, dict) else {}
    function = fields["function"] if isinstance(fields.get("function"), dict) else {}
    arguments = function.get("arguments") or "{}"
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    return NativeCall(str(fields.get("id") or ""), str(function.get("name")), arguments, state)
