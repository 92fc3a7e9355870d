"""Download a published file once, and keep it in a cache."""

import logging
import os
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.util.activity import Step, narrating, working
from planfirst.util.machine import cache_folder
from planfirst.util.text import digest


def offline() -> bool:
    return os.environ.get("PLANFIRST_OFFLINE", "").lower() not in ("", "0", "false", "no")


def hub_file(repository: str, name: str, *, kind: str = "model", hint: str = "") -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(repository, name, repo_type=kind), str):
            return Path(cached)
        _check_online()
        with narrating(), working(f"Downloading {name}") as step:
            return Path(hf_hub_download(repository, name, repo_type=kind, tqdm_class=_byte_counter(step)))
    except Exception as error:
        raise InputError(f"Cannot fetch {name} from {repository} on the hub ({_first_line(error)}). {hint}") from error


def web_file(url: str, hint: str) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    folder, name = cache_folder("downloads") / digest(url)[:12], url.rpartition("/")[2]
    try:
        if not (folder / name).exists():
            _check_online()
        with narrating(), working(f"Downloading {name}"):
            return Path(pooch.retrieve(url, known_hash=None, fname=name, path=folder))
    except OSError as error:
        raise InputError(f"Cannot fetch {url} ({_first_line(error)}). {hint}") from error


def _byte_counter(step: Step) -> Any:
    """Takes the place of the hub's own progress bar, which a log would not show."""
    from huggingface_hub.utils.tqdm import tqdm

    what = step.text

    class ByteCounter(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            step.text = f"{what}: {self.n / 1e6:,.0f} of {(self.total or self.n) / 1e6:,.0f} MB"

        # Without these two, the hub makes a second counter for the bytes on the wire, and the figure jumps about.
        def update_transfer(self, n: float | None = 1) -> None:
            pass

        def set_transfer_postfix_str(self, postfix: str, refresh: bool = False) -> None:
            pass

    return ByteCounter


def _check_online() -> None:
    if offline():
        raise OSError("PLANFIRST_OFFLINE forbids downloads")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
