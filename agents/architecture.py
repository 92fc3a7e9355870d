"""What the run must know of an agent before it starts."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

Options = Mapping[str, Any]
Count = Annotated[int, Field(ge=1, le=1000)]


@dataclass(frozen=True)
class Architecture:
    run: Callable[..., Awaitable[object]]  # takes the episode, then its options as keywords
    # For the forecast: the fewest and the most model calls, given the step limit and the options.
    calls: Callable[[int, Options], tuple[int, int]] = lambda steps, options: (1, steps + 1)
    reads_evidence: bool = True  # so its prompts grow
    redrafts: bool = False  # it answers more than once, and notes each answer as a "draft"
    native_calls: bool = False  # it needs a model that can make them
    writes_scripts: bool = False  # so it cannot hand in code as its answer
    plans: bool = False  # so --max-steps does not bound its tool calls
    caveat: str = ""  # shown beside its name
    model_options: tuple[str, ...] = ()  # the options that name another model
    is_oracle: Callable[[Options], bool] = lambda options: False
    prompts: tuple[str, ...] = ()  # the tables of templates that it fills

    def uses(self, template: str) -> bool:
        return template.partition(".")[0] in (*self.prompts, "conversation", "worker")
