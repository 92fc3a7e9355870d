"""Answers with a structured critique, and revisions whose citations are checked."""

import json
from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from planfirst.episode import Episode
from planfirst.errors import EpisodeEnded
from planfirst.language.abstention import gives_up
from planfirst.messages import Message, Request, example_turns, say
from planfirst.task_input import WORKER, Example
from planfirst.util.text import fold, json_inside

RETRIES = 3


class _Strict(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, json_schema_extra={"additionalProperties": False})


class Draft(_Strict):
    answer: str
    missing: str
    superfluous: str
    queries: Annotated[list[str], Field(min_length=1, max_length=3)]


class Citation(_Strict):
    source: int
    quote: str


class Revision(_Strict):
    citations: list[Citation]
    answer: str
    missing: str
    superfluous: str
    queries: Annotated[list[str], Field(max_length=3)]


Form = TypeVar("Form", Draft, Revision)


async def draft(episode: Episode) -> Draft:
    messages = [say("system", instructions=episode.render("revise.draft_system", instructions=episode.instructions))]
    for example in episode.examples:
        # A draft can only search for what the question itself names.
        queries = [step.input for step in example.steps if step.tool != WORKER and "#E" not in step.input][:3]
        shown = Draft(answer="unknown", missing="evidence", superfluous="", queries=queries or [example.question])
        messages += example_turns(episode.render("revise.question", question=example.question), shown.model_dump_json())
    return await _validated(
        episode, "draft", [*messages, episode.question_message("revise.question")], Draft, lambda _: None
    )


async def revise(episode: Episode, last: Draft | Revision, sources: Sequence[str]) -> Revision:
    messages = [say("system", instructions=episode.render("revise.revision_system", instructions=episode.instructions))]
    for example in episode.examples[-2:]:
        messages += _revision_example(episode, example)
    messages.append(
        say(
            "user",
            history=episode.render("revise.last", last=last),
            observation=episode.render("revise.sources", sources=sources),
            question=episode.render("revise.question", question=episode.question),
        )
    )
    return await _validated(episode, "reviser", messages, Revision, lambda new: _false_citation(new, sources))


def _revision_example(episode: Episode, example: Example) -> list[Message]:
    if not (sources := [step.observation for step in example.steps if step.tool != WORKER]):
        return []
    sentences = sources[-1].split(". ")
    quote = next((sentence for sentence in sentences if example.answer in sentence), sentences[0])
    cited = [Citation(source=len(sources), quote=quote)]
    shown = Revision(citations=cited, answer=example.answer, missing="", superfluous="", queries=[])
    asked = [
        episode.render("revise.sources", sources=sources),
        episode.render("revise.question", question=example.question),
    ]
    return example_turns("\n".join(asked), shown.model_dump_json())


def _false_citation(revision: Revision, sources: Sequence[str]) -> str | None:
    for citation in revision.citations:
        if not 1 <= citation.source <= len(sources):
            return f"There is no source {citation.source}."
        if not (quote := fold(citation.quote).strip(".…")) or quote not in fold(sources[citation.source - 1]):
            return f"Source {citation.source} does not say {citation.quote!r}. Quote its words exactly."
    if sources and not revision.citations and not gives_up(revision.answer, as_status=True):
        return "Cite a source for the answer, or answer unknown."
    return None


async def _validated(
    episode: Episode, role: str, messages: list[Message], form: type[Form], fault_in: Callable[[Form], str | None]
) -> Form:
    schema = json.dumps(form.model_json_schema())
    for _ in range(1 + RETRIES):
        call = await episode.send(Request(tuple(messages), schema=schema), role)
        if call.reply.finish == "length":
            raise EpisodeEnded.truncated()
        try:
            value = form.model_validate(json_inside(call.text))
            if (fault := fault_in(value)) is None:
                return value
        except ValidationError as error:
            fault = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'reply'}: {e['msg']}" for e in error.errors())
        episode.note("invalid", fault)
        retry = episode.render("revise.retry", fault=fault)
        messages = [*messages, call.reply.as_said(call.text), say("user", history=retry)]
    raise EpisodeEnded("format_error", f"No valid {role} reply in {1 + RETRIES} tries: {fault}")
