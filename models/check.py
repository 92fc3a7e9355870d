"""Try a model with a few tiny calls, as the agents would make them."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from textwrap import shorten
from typing import Any, Literal

from planfirst.errors import REASONING_EXTRACTION_FIX, EpisodeEnded, ModelError, Reason, RunStopped
from planfirst.messages import LineListener, Message, NativeCall, Reply, Request, ToolDefinition, say
from planfirst.models.client import ModelClient
from planfirst.models.prices import billed, total_bill
from planfirst.toolspec import text_schema
from planfirst.util.text import json_inside

Outcome = Literal["ok", "warning", "failed"]

_TOOL = ToolDefinition("get_code", "Gives the code of a locker.", text_schema("locker"))
_CODE = "7391"
_FIELD = "colour_of_grass"
_SCHEMA = text_schema(_FIELD) | {"additionalProperties": False}
_NO_CALLS = "Every agent but tool-calling still works. On a server of your own, turn on its tool calling."


@dataclass(frozen=True)
class Finding:
    subject: str
    outcome: Outcome
    detail: str


class ModelCheck:
    def __init__(self, client: ModelClient, prompts: Mapping[str, Request]) -> None:
        """`prompts` are agents' first requests, by the agent's name."""
        self.replies: list[Reply] = []
        self._client = client
        self._prompts = prompts

    @property
    def dollars(self) -> float | None:
        return total_bill(billed(reply.usage, self._client.model.price) for reply in self.replies)

    async def findings(self) -> AsyncIterator[Finding]:
        steps: dict[str, Callable[[], Awaitable[tuple[Outcome, str]]]] = {
            "connection": self._connection,
            "tool calls": self._tool_calls,
            "streaming": self._streaming,
            "structured output": self._structured_output,
            **{f"{agent}'s prompt": partial(self._prompt, request) for agent, request in self._prompts.items()},
            "usage": self._usage,
            "price": self._price,
            "settings": self._settings,
        }
        for subject, step in steps.items():
            try:
                yield Finding(subject, *await step())
            except (EpisodeEnded, ModelError, RunStopped) as error:
                yield Finding(subject, "failed", str(error))
            if not self.replies:  # nothing else can work
                return

    async def _ask(self, request: Request, on_line: LineListener | None = None) -> Reply:
        reply = await self._client.complete(request, on_line=on_line)
        self.replies.append(reply)
        if reply.finish == "length":
            raise EpisodeEnded.truncated()
        return reply

    async def _connection(self) -> tuple[Outcome, str]:
        reply = await self._ask(_asking("Say hello.", stop=("\nObservation",)))
        if not reply.text.strip() and reply.finish != "stop_in_reasoning":
            return "failed", "The reply was empty. Check the model's name and its server."
        return "ok", f"The key and the model's name were accepted. The reply took {reply.seconds:.1f} s."

    async def _tool_calls(self) -> tuple[Outcome, str]:
        """With a worked example, since some servers refuse a call that their model did not write."""
        example = NativeCall("call00000", _TOOL.name, '{"locker": "A"}')
        messages = (
            say("system", instructions="Use the function to answer."),
            say("user", examples="What is the code of locker A?"),
            Message("assistant", (), (example,)),
            replace(say("tool", examples="2054"), answers_call=example.id),
            say("assistant", examples="2054"),
            say("user", question="What is the code of locker B?"),
        )
        reply = await self._ask(Request(messages, tools=(_TOOL,)))
        if not reply.native_calls:
            return "failed", f"It made no call, and wrote {_quoted(reply.text or reply.parse_error)}. {_NO_CALLS}"
        calls = tuple(replace(call, id=call.id or f"call{n:05}") for n, call in enumerate(reply.native_calls, 1))
        results = [replace(say("tool", observation=_CODE), answers_call=call.id) for call in calls]
        turn = replace(reply.as_message(), native_calls=calls)
        answer = await self._ask(Request((*messages, turn, *results), tools=(_TOOL,)))
        if _CODE not in answer.text:
            return "failed", f"It made a call, but did not use the result: it wrote {_quoted(answer.text)}. {_NO_CALLS}"
        sent_back = (
            ", with its reasoning sent back"
            if reply.provider_state and (reply.reasoning or reply.usage.reasoning)
            else ""
        )
        return "ok", f"It made a call, and used the result in a second turn{sent_back}."

    async def _streaming(self) -> tuple[Outcome, str]:
        reply = await self._ask(_asking("Write the numbers 1 to 3, one on each line.", stream=True), lambda *_: None)
        if "stream" in self._client.quirks.left_out or ("\n" in reply.text and not reply.line_seconds):
            return "warning", "The reply came whole. llmcompiler works, but cannot start a step before its plan ends."
        return "ok", "The reply arrived in pieces."

    async def _structured_output(self) -> tuple[Outcome, str]:
        reply = await self._ask(_asking("What colour is grass? Be brief.", schema=json.dumps(_SCHEMA)))
        if list(json_inside(reply.text) or ()) != [_FIELD]:
            return "warning", "The schema was not followed. JSON plans and the judge will rely on their prompts alone."
        return "ok", "The reply followed the schema."

    async def _prompt(self, request: Request) -> tuple[Outcome, str]:
        reply = await self._ask(request)
        if reply.finish != "refused":
            return "ok", "It was accepted."
        refusal = EpisodeEnded.refused(reply.text, reply.refusal_category)
        if refusal.reason is Reason.REASONING_EXTRACTION:
            return "failed", f"{refusal} {REASONING_EXTRACTION_FIX}"
        return "failed", str(refusal)

    async def _usage(self) -> tuple[Outcome, str]:
        usages = [reply.usage for reply in self.replies]
        if missing := sum(usage.estimated for usage in usages):
            return "warning", f"{missing} of {len(usages)} replies gave no token counts. Ours are used, and marked ~."
        if all(usage.cached is None for usage in usages):
            return "ok", "Tokens are reported, but no cached ones were. The expected bill may use a default hit rate."
        return "ok", "Tokens are reported, cached ones too."

    async def _price(self) -> tuple[Outcome, str]:
        model, tier = self._client.model, self.replies[-1].usage.service_tier
        if model.price is None:
            return (
                "warning",
                "None is known, so agents are compared on tokens and --budget is refused. Give --price IN,OUT.",
            )
        if model.service_tier == "flex" and tier != "flex":
            return (
                "warning",
                f"The server did not confirm the flex tier, so calls are priced at {model.price.at(tier)}.",
            )
        in_tier = f", in the {tier} tier" if model.price.at(tier) != model.price else ""
        return "ok", f"{model.price.at(tier)}{in_tier}."

    async def _settings(self) -> tuple[Outcome, str]:
        if changes := self._client.quirks.changes():
            return "ok", f"Adapted to the server, as a run would be: {'; '.join(changes)}."
        return "ok", "The server accepted them all."


def _asking(question: str, **options: Any) -> Request:
    return Request((say("system", instructions="Answer briefly."), say("user", question=question)), **options)


def _quoted(text: str) -> str:
    return repr(shorten(text, 80, placeholder="…"))
