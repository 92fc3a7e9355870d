"""The kinds of model that planfirst can convert for llama.cpp."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planfirst.errors import InputError


@dataclass(frozen=True)
class Family:
    architecture: str  # llama.cpp's name for it
    pre_tokenizer: str  # llama.cpp's name for its way of splitting text
    splitting_steps: tuple[str, ...]  # the same, as tokenizer.json lists it
    template_file: Path | None = None  # a chat template of ours, in place of the model's own
    is_sharded: bool = False  # its weights are in several files


_BY_MODEL_TYPE = {
    "llama": Family("llama", "smollm", ("Digits", "ByteLevel")),
    "smollm3": Family(
        "smollm3", "smaug-bpe", ("Split", "ByteLevel"), Path(__file__).with_name("smollm3.jinja"), is_sharded=True
    ),
}


def family_of(repository: str, config: Mapping[str, Any], tokenizer: Mapping[str, Any]) -> Family:
    """Refuse what would convert without complaint and then write nonsense."""
    family = _BY_MODEL_TYPE.get(config.get("model_type", ""))
    steps = tuple(step.get("type") for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", []))
    if family is None or config.get("rope_scaling") or steps != family.splitting_steps:
        raise InputError(
            f"{repository} is not laid out like SmolLM2 or SmolLM3, the only kinds that planfirst converts. "
            "Use a GGUF build: --model local/FILE.gguf, or local/OWNER/REPOSITORY/FILE.gguf on the hub."
        )
    return family
