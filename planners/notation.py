"""Which notation the planner is taught. The parser always reads both."""

from planfirst.episode import Episode
from planfirst.task_input import Notation


def choose_notation(episode: Episode, asked: Notation | None) -> Notation:
    """Python if a tool returns structured data, unless the user's own prompt teaches only the paper's."""
    if asked:
        return asked
    replaced = episode.prompts.replaced
    has_own_prompt = "planner.system" in replaced and "planner.python_system" not in replaced
    return "python" if any(tool.gives_data for tool in episode.tools) and not has_own_prompt else "paper"
