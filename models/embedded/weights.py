"""Find the embedded model's GGUF file, fetching and converting it once."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from planfirst.errors import InputError
from planfirst.models.embedded.families import family_of
from planfirst.util.activity import Step, narrating, working
from planfirst.util.downloads import hub_file
from planfirst.util.machine import cache_folder
from planfirst.util.text import printable

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
TOOL_CALLING_MODEL = "local/HuggingFaceTB/SmolLM3-3B"

_HINT = "Check the name and the network, or give --model local/FILE.gguf or a hosted --model."


def model_file(name: str) -> Path:
    """`name` is a path, a GGUF file on the hub, or a hub repository that we convert."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix.lower() == ".gguf":
        if len(path.parts) < 3 or path.is_absolute() or name.startswith(".") or path.parent.exists():
            raise InputError(f"There is no model file {path}. For an absolute path, write local//full/path.gguf.")
        return hub_file("/".join(path.parts[:2]), "/".join(path.parts[2:]), hint=_HINT)
    target = cache_folder("models") / f"{name.replace('/', '--')}.Q4_0.gguf"
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            _fetch_and_convert(name, target)
    return target


def _fetch_and_convert(repository: str, target: Path) -> None:
    from planfirst.models.embedded.convert import convert

    config, tokenizer, tokenizer_config = (
        json.loads(hub_file(repository, name, hint=_HINT).read_text("utf-8"))
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    family = family_of(repository, config, tokenizer)
    chat_template = (
        family.template_file.read_text("utf-8") if family.template_file else tokenizer_config.get("chat_template")
    )
    if not chat_template:
        raise InputError(f"{repository} has no chat template. Choose its Instruct version.")
    print(printable(f"Preparing {repository}, once, in {target.parent}"), file=sys.stderr)
    shards = _fetch_weights(repository, sharded=family.is_sharded)
    partial = target.with_suffix(".partial")
    try:
        with narrating(), working("Converting the model") as step:
            convert(family, shards, config, tokenizer, chat_template, partial, lambda names: _counted(names, step))
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target} ({error}). Free some space, or set PLANFIRST_CACHE.") from error
    finally:
        partial.unlink(missing_ok=True)


def _counted(tensors: Sequence[str], step: Step) -> Iterator[str]:
    for done, name in enumerate(tensors):
        step.text = f"Converting the model: {done / len(tensors):.0%}"
        yield name


def _fetch_weights(repository: str, *, sharded: bool) -> list[Path]:
    names = ["model.safetensors"]
    if sharded:
        index = json.loads(hub_file(repository, "model.safetensors.index.json", hint=_HINT).read_text("utf-8"))
        names = sorted(set(index["weight_map"].values()))
    return [hub_file(repository, name, hint=_HINT) for name in names]
