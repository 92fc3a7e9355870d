from planfirst.agents.architecture import Count
from planfirst.episode import Episode
from planfirst.executors.calls import Caller
from planfirst.executors.guards import Guards
from planfirst.executors.interleaved import interleave
from planfirst.executors.python.interpreter import Interpreter
from planfirst.executors.styles.code import CodeStyle
from planfirst.trace import SCRIPT


async def codeact(episode: Episode, *, final_guess: bool = True, keep_last: Count | None = None) -> str:
    """A loop whose actions are Python scripts, which keep their variables (Wang et al., 2024)."""
    style = CodeStyle(episode, Interpreter(Caller(episode, SCRIPT)))
    return await interleave(episode, style, final_guess=final_guess, guards=Guards(keep_last=keep_last))
