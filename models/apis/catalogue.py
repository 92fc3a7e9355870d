"""The APIs that planfirst speaks, by the name that `--api` takes."""

from typing import TYPE_CHECKING, Literal, NamedTuple


class Api(NamedTuple):
    implementation: str  # a subclass of `HttpApi`. It is imported when first used, since an SDK takes a second to load
    own_fields: tuple[str, ...]  # that planfirst sets and meters, so --extra-body may not


APIS = {
    "chat": Api("chat_completions:ChatCompletions", ("messages", "max_tokens", "max_completion_tokens", "n")),
    "responses": Api("responses:Responses", ("input", "max_output_tokens", "background", "previous_response_id")),
    "messages": Api("anthropic_messages:AnthropicMessages", ("messages", "system", "max_tokens")),
}

if TYPE_CHECKING:
    ApiName = str
else:  # so that pydantic refuses any other name, and `planfirst list` shows these
    ApiName = Literal[tuple(APIS)]
