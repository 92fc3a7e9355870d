"""Find a request that a server accepts, without dropping what the user asked for or treating agents differently."""

import re
from collections.abc import Iterator
from dataclasses import replace

from planfirst.errors import Reason
from planfirst.messages import Request
from planfirst.models.apis.forwarding import forwarded_options
from planfirst.models.failures import Failure
from planfirst.models.model import MODEST_CAP, Model
from planfirst.models.quirks import Option, ServerQuirks

SMALLEST_CAP = 256

# How errors name each option. When an error names two, the earlier is given up.
_SPELLINGS: dict[Option, str] = {
    "cache_marks": r"cache_control|prompt_cache_breakpoint",
    "stop": r"stop(.?sequences?)?",
    "temperature": r"temperature",
    "encrypted_reasoning": r"encrypted.content|include",
    "disabled_thinking": r"between_tools",
    "thinking": r"adaptive|thinking",
    "earlier_reasoning": r"reasoning_content|reasoning_details|messages.{0,200}reasoning",
    "stream_options": r"stream.?options",
    "response_format": r"response.?format|(text|output_config)\.format|json_schema|structured outputs?",
    "stream": r"stream",
    "system": r"system.{0,20}(role|message|prompt)s?|role.{0,60}system|developer instructions?",
}
_EFFORT = r"effort|reasoning.?effort|thinking"
_AFFECT_ANSWERS = ("temperature", "response_format", "thinking", "earlier_reasoning", "system")
_CAP_NAMED = re.compile(
    r"max_(completion_|output_|new_)?tokens|maxoutputtokens|in the (completion|output)|output tokens"
)
_CAP_TOO_LARGE = re.compile(r"too large|at most|(less|greater|larger) than|maximum (allowed|value)|range|exceed|<=|>")
_NO_TOOLS = re.compile(
    r"not support (tool|function)|tools? (use |calling )?(is|are) not supported|auto.tool.choice|--jinja"
)
_MISSING = re.compile(r"\b(missing|must be (passed|preserved|provided)|required)\b")
_REASONING_FIELD = re.compile(r"reasoning.(content|details)|reasoning(?![_.]?effort)")


class Adapter:
    """The ways in which one request can be changed."""

    def __init__(self, model: Model, request: Request) -> None:
        self._model = model.speaking(request.forwarded.api) if request.forwarded else model
        self._request = request
        sampling = self._model.sampling
        given: dict[str, object] = {
            "temperature": sampling.temperature or None,  # 0 is our default, which reasoning models refuse
            "reasoning_effort": sampling.reasoning_effort,
            "service_tier": sampling.service_tier,
            **sampling.extra_body,
        }
        self._given = [name for name, value in given.items() if value is not None]

    def options(self, quirks: ServerQuirks) -> tuple[str, ...]:
        """What the request holds, of all that a server may object to."""
        request, model = self._request, self._model
        if request.forwarded:
            return forwarded_options(request.forwarded, model, quirks)
        held = {
            "stop": bool(request.stop) and model.api != "responses",
            "temperature": request.temperature is not None or model.sampling.temperature is not None,
            "stream_options": request.stream and model.api == "chat" and "stream" not in quirks.left_out,
            "response_format": bool(request.schema),
            "stream": request.stream,
            "cache_marks": model.cache_mark is not None,
            "encrypted_reasoning": model.api == "responses",
            "thinking": model.api == "messages" and model.sampling.reasoning_effort not in (None, "none"),
            "disabled_thinking": model.turns_thinking_off,
            "earlier_reasoning": model.api == "chat" and any(message.provider_state for message in request.messages),
            "system": len(request.messages) > 1 and request.messages[0].speaker == "system",
            "tools": bool(request.tools),
        }
        return tuple(sorted(name for name, is_held in held.items() if is_held and name not in quirks.left_out))

    def with_missing_reasoning(self, quirks: ServerQuirks, error: str) -> ServerQuirks | None:
        """Some servers want reasoning in every earlier turn. Worked examples have none."""
        named = _REASONING_FIELD.search(error.lower())
        if not (named and _MISSING.search(error.lower()) and self._model.api == "chat") or self._request.forwarded:
            return None
        name = f"reasoning_{named[1]}" if named[1] else "reasoning"
        return None if name in quirks.required else replace(quirks, required=(*quirks.required, name))

    def with_smaller_default_cap(self, quirks: ServerQuirks, failure: Failure) -> ServerQuirks | None:
        """If the cap is more than the model writes, or than the account may ask for in a minute."""
        error = str(failure).lower()
        is_too_large = _blames_the_cap(error) and not self._is_about_own_thinking(error)
        if not (is_too_large or failure.reason is Reason.OVER_TOKEN_LIMIT):
            return None
        cap = self._model.smaller_default_cap(quirks.cap)
        return replace(quirks, cap=cap) if cap else None

    def with_modest_cap(self, quirks: ServerQuirks) -> ServerQuirks | None:
        """For an error that the default cap may have caused, though it does not say so."""
        return replace(quirks, cap=MODEST_CAP) if self._model.smaller_default_cap(quirks.cap) else None

    def without_what_is_named(self, quirks: ServerQuirks, error: str) -> ServerQuirks | None:
        error = error.lower()
        if self._is_about_own_thinking(error):
            return None
        if _blames_the_cap(error):
            return with_smaller_cap(quirks, error)
        if self._can_rename_cap(quirks) and _names(quirks.cap_field, error):
            return quirks.without(quirks.cap_field)
        if "temperature" in self._given and _names("temperature", error):  # dropping `thinking` would hide the clash
            return None
        named = (name for name in self._droppable(quirks) if _names(_SPELLINGS[name], error))
        return quirks.without(name) if (name := next(named, None)) else None

    def guesses(self, quirks: ServerQuirks) -> Iterator[ServerQuirks]:
        """For an error that names nothing, try the same again, a modest cap, without each option, and without all."""
        yield quirks
        names: list[str] = [name for name in self._droppable(quirks) if name not in ("system", "disabled_thinking")]
        if self._can_rename_cap(quirks) and not quirks.cap_was_renamed:
            names.append(quirks.cap_field)
        # Before the cap's other name, which a server may just ignore.
        if not quirks.accepted and (modest := self.with_modest_cap(quirks)):
            yield modest
        yield from (quirks.without(name) for name in names)
        if len(names) > 1:
            yield quirks.without(*names)

    def hint_if_final(self, error: str) -> str | None:
        """What the user must change, if the error is about something that we may not."""
        error = error.lower()
        if self._is_about_own_thinking(error):
            return "Raise --max-tokens above your agent's thinking budget."
        if "/v1/responses" in error and self._model.api == "chat":
            if self._request.forwarded:
                return "Your agent speaks Chat Completions, and planfirst does not translate it."
            return "This model needs the Responses API for that. Add --api responses, or :api=responses to its name."
        if self._request.tools and not self._request.forwarded and _NO_TOOLS.search(error):
            return "This model or its server makes no native tool calls. Leave tool-calling out of --agents."
        if self._model.turns_thinking_off and _names("thinking", error):
            return "You set `reasoning_effort` to none, and this model cannot stop thinking. Give low, or remove it."
        for name in self._given:
            if _names(_EFFORT if name == "reasoning_effort" else re.escape(name), error):
                return f"You set `{name}`, so it is not dropped. Give a value that the server lists, or remove it."
        if _CAP_NAMED.search(error):
            return "Change --max-tokens."
        return None

    def _is_about_own_thinking(self, error: str) -> bool:
        return bool(self._request.forwarded and "budget_tokens" in error and _CAP_NAMED.search(error))

    def _droppable(self, quirks: ServerQuirks) -> list[Option]:
        options = self.options(quirks)
        return [name for name in _SPELLINGS if name in options and name not in self._given]

    def _can_rename_cap(self, quirks: ServerQuirks) -> bool:
        return self._model.api == "chat" and quirks.cap is not None


def with_smaller_cap(quirks: ServerQuirks, error: str) -> ServerQuirks | None:
    """Halve the output cap, if the error blames it."""
    if quirks.cap and quirks.cap > SMALLEST_CAP and _CAP_NAMED.search(error.lower()):
        return replace(quirks, cap=max(SMALLEST_CAP, quirks.cap // 2))
    return None


def unfair_change(known: ServerQuirks, adapted: ServerQuirks) -> str | None:
    """A setting that affects answers, which earlier replies had and a request with these quirks would lack."""
    for name in _AFFECT_ANSWERS:
        if name in adapted.left_out and any(name in options for options in known.accepted):
            return name
    return "max_tokens" if known.accepted and adapted.cap != known.cap else None


def is_outdated(used: ServerQuirks, options: tuple[str, ...], known: ServerQuirks) -> bool:
    """Whether a request held a setting that affects answers, and that has since been given up for all."""
    if any(name in options and name in known.left_out for name in _AFFECT_ANSWERS):
        return True
    return bool(known.cap and used.cap and used.cap > known.cap)


def _blames_the_cap(error: str) -> bool:
    return bool(_CAP_NAMED.search(error) and _CAP_TOO_LARGE.search(error))


def _names(spelling: str, error: str) -> bool:
    return bool(re.search(rf"(?<![a-z_\\])({spelling})(?![a-z_])", error))
