"""All that makes an agent what it is, as plain data: what a run measures, a file holds and a service ships."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from planfirst.models.quirks import ServerQuirks
from planfirst.runtime.settings import Limits, SamplingSettings, ServerSettings, ToolSettings
from planfirst.task_input import Example


@dataclass(frozen=True)
class ToolText:
    """How a tool is described to the model."""

    description: str
    usage: str
    schema: dict[str, Any] | None = None
    parameters: str = ""  # what the schema says beyond the usage
    result: str = ""
    names_fields: bool = False  # of its result


class AgentDefinition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    architecture: str  # the name of a built-in one, or FILE.py:function
    options: dict[str, Any] = {}
    answers: Literal["short", "full"] = "short"
    holds_conversations: bool = False  # so its first request begins one
    instructions: str = ""
    own_prompts: tuple[str, ...] = ()  # the templates that a user wrote
    not_documents: tuple[str, ...] = ()  # files among the corpus that hold answers
    server: ServerSettings
    sampling: SamplingSettings = SamplingSettings.model_construct()
    quirks: dict[str, ServerQuirks] = {}  # what each model's server needed adapting
    limits: Limits = Limits.model_construct()
    tools: ToolSettings = ToolSettings.model_construct()
    tool_texts: dict[str, ToolText] = {}
    prompts: dict[str, str] = {}  # a template that is missing is this version's own
    examples: tuple[Example, ...] = ()
    examples_are_optional: bool = False  # so a capable model is not shown them

    @property
    def settings(self) -> dict[str, Any]:
        groups = (self.server, self.sampling, self.limits, self.tools)
        return {"answers": self.answers} | {name: value for group in groups for name, value in group}
