"""The paths inside settings. A file that names others finds them beside itself."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from planfirst.agents.external.options import is_external

_OPTIONS_WITH_PATHS = ("path", "pages", "prompts", "examples", "instructions", "spec", "reset", "state")
_PATH_IN_SPEC = re.compile(rf"(^|{'|'.join(f'(?<=:{option}=)' for option in _OPTIONS_WITH_PATHS)})[^:]+")
_PATH_OF_EXTERNAL = re.compile(
    r"(?<=:call=)[^:]+\.py|(?:(?<=:python=)|(?<=:instructions=))[^:]+|(?:(?<=:command=)|(?<= ))[\w./-]+\.\w+(?![^ :])"
)


def beside(file: Path, typed: str) -> str:
    """If nothing is there, the path is left to be found from the working folder."""
    return str(file.parent / typed) if (file.parent / typed).exists() else typed


def unambiguous(file: Path, typed: str) -> str:
    """What to write in a file, so that something else of that name beside it is not taken for this."""
    if typed == file.name or not (Path(typed).exists() and (file.parent / typed).exists()):
        return typed
    return typed if Path(typed).samefile(file.parent / typed) else os.path.relpath(typed, file.parent)


def change_paths(spec: str, change: Callable[[str], str]) -> str:
    """Apply `change` to whatever may be a path in a spec."""

    def changed(match: re.Match[str]) -> str:
        is_name = not (match.start() or Path(match[0]).suffix)  # such as `atlas` or `calculator`
        return match[0] if is_name else change(match[0])

    if is_external(spec):
        return _PATH_OF_EXTERNAL.sub(lambda match: change(match[0]), spec)
    return _PATH_IN_SPEC.sub(changed, spec)
