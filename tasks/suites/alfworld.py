"""ALFWorld (Shridhar et al., 2021): chores in a house made of text, on its own TextWorld engine."""

import asyncio
import json
import re
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, Self

from planfirst.errors import InputError
from planfirst.tasks.environments import Environment
from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.suite import Draw, Suite, Task
from planfirst.tasks.suites.published import on_web
from planfirst.util.extras import require_extra
from planfirst.util.text import digest

_GAMES_URL = "https://github.com/alfworld/alfworld/releases/download/0.4.0/json_2.1.2_tw-pddl.zip"
_GAME_FILE = "game.tw-pddl"
_GOAL = re.compile(r"Your task is to: [^\"\\]+")
_TYPES = {
    "pick_and_place_simple": "pick",
    "pick_clean_then_place_in_recep": "clean",
    "pick_heat_then_place_in_recep": "heat",
    "pick_cool_then_place_in_recep": "cool",
    "look_at_obj_in_light": "look",
    "pick_two_obj_and_place": "pick two",
}

# Each engine loads its own copy of a C++ library, and unloading one crashes Python at exit. So they are used again.
_spare_engines: list[Any] = []


class House:
    def __init__(self, game: dict[str, Any], **extra_facts: bool) -> None:
        from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
        from textworld import EnvInfos
        from textworld.envs.pddl import PddlEnv

        arguments = sys.argv
        try:
            self._engine = _spare_engines.pop() if _spare_engines else AlfredDemangler(PddlEnv())
            self._engine.unwrapped.request_infos = EnvInfos(**extra_facts)
            self._engine.load(game)
            self.start = self._engine.reset()
        finally:
            sys.argv = arguments  # the engine overwrites it
        self.opening = next(line for line in self.start.feedback.splitlines() if line.startswith("You are"))
        self.score, self.over = 0.0, False

    def do(self, command: str) -> str:
        """One of: go to X, open X, close X, take X from Y, move X to Y, clean X with Y, heat X with Y,
        cool X with Y, use X, examine X, look, inventory."""
        state, self.score, self.over = self._engine.step(" ".join(command.lower().split()).rstrip("."))
        return str(state.feedback)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _spare_engines.append(self._engine)


def alfworld(draw: Draw, *, path: Path | None = None, split: str = "valid_unseen") -> Suite:
    """Household chores in a text game. path= is a folder or archive of games. It needs the extra `alfworld`.

    `valid_unseen` holds the papers' 134 games. The only tool is `Do[command]`, and the limit is 49 steps. Games take
    turns on one core unless --ray spreads them, and all 134 take over 1.4 GB of memory.
    """
    require_extra("alfworld", "--tasks alfworld")
    games = read_games((path or on_web("alfworld", _GAMES_URL)).expanduser(), split)
    tasks = [
        Task(
            id,
            _GOAL.findall(game["grammar"])[0].strip(),
            columns={"type": _TYPES.get(id.partition("-")[0], "other")},
            private={"game": digest(game)},
        )
        for id, game in games.items()
    ]
    # The engine keeps global state, so games take turns.
    environment = Environment(lambda task: House(games[task.id]), {"Do": House.do}, asyncio.Lock())
    return environment.suite(tasks, examples=built_in_examples("alfworld"), max_steps=49, by="type")


def read_games(path: Path, split: str) -> dict[str, dict[str, Any]]:
    """The solvable games of that split, or of the whole path if it is not laid out in splits."""
    try:
        files = dict(_game_files(path))
        in_splits = any(part.startswith(("valid_", "train")) for name in files for part in name.parts[-4:-3])
        games = {
            "/".join(name.parts[-3:-1]): json.loads(files[name])
            for name in sorted(files)
            if split in name.parts or not in_splits
        }
        games = {id: game for id, game in games.items() if game.get("solvable", True) and _GOAL.search(game["grammar"])}
    except (OSError, EOFError, ValueError, LookupError, AttributeError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read ALFWorld's games in {path} ({error!r}). Check the path.") from error
    if not games:
        raise InputError(f"{path} holds no {_GAME_FILE} of {split}. Give the folder that `alfworld-download` makes.")
    return games


def _game_files(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    if path.is_dir():
        yield from ((PurePosixPath(file.as_posix()), file.read_bytes()) for file in path.resolve().rglob(_GAME_FILE))
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as packed:
            yield from ((PurePosixPath(n), packed.read(n)) for n in packed.namelist() if n.endswith(_GAME_FILE))
    else:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name.endswith(_GAME_FILE) and (file := archive.extractfile(member)):
                    yield PurePosixPath(member.name), file.read()
