"""Compare agent architectures on accuracy, token cost and robustness to failing tools.

The names in `__all__` are the public API. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planfirst.context import Context
    from planfirst.episode import Episode
    from planfirst.errors import InputError, NothingWritten
    from planfirst.experiments.analysis.conclusion import Conclusion
    from planfirst.experiments.analysis.notices import Notice
    from planfirst.experiments.api import compare, diff, load
    from planfirst.experiments.audit.api import Audit, audit
    from planfirst.experiments.diff import Diff
    from planfirst.experiments.run import Run
    from planfirst.experiments.tuning.api import Tuning, tune
    from planfirst.runtime.agent import Agent
    from planfirst.runtime.results import AgentEvent, AgentResult
    from planfirst.tools.functions import tool

__all__ = [
    "Agent",
    "AgentEvent",
    "AgentResult",
    "Audit",
    "Conclusion",
    "Context",
    "Diff",
    "Episode",
    "InputError",
    "NothingWritten",
    "Notice",
    "Run",
    "Tuning",
    "audit",
    "compare",
    "diff",
    "load",
    "tool",
    "tune",
]

_MODULES = {
    "Agent": "runtime.agent",
    "AgentEvent": "runtime.results",
    "AgentResult": "runtime.results",
    "Audit": "experiments.audit.api",
    "Conclusion": "experiments.analysis.conclusion",
    "Context": "context",
    "Diff": "experiments.diff",
    "Episode": "episode",
    "InputError": "errors",
    "NothingWritten": "errors",
    "Notice": "experiments.analysis.notices",
    "Run": "experiments.run",
    "Tuning": "experiments.tuning.api",
    "audit": "experiments.audit.api",
    "compare": "experiments.api",
    "diff": "experiments.api",
    "load": "experiments.api",
    "tool": "tools.functions",
    "tune": "experiments.tuning.api",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `import planfirst` costs nothing.
    if name not in _MODULES:
        raise AttributeError(f"module 'planfirst' has no attribute {name!r}")
    return getattr(import_module(f"planfirst.{_MODULES[name]}"), name)
