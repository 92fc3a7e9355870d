"""Convert a SmolLM model from safetensors to a quantised GGUF file, with numpy alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (importing it gives numpy the bfloat16 type)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from planfirst.models.embedded.families import Family

_Q4, _Q8 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q8_0


def convert(
    family: Family,
    shards: Sequence[Path],
    config: Mapping[str, Any],
    tokenizer: Mapping[str, Any],
    chat_template: str,
    target: Path,
    progress: Callable[[Sequence[str]], Iterable[str]] = iter,
) -> None:
    writer = gguf.GGUFWriter(target, family.architecture)
    _describe_model(writer, config)
    _describe_tokenizer(writer, family, config, tokenizer)
    writer.add_chat_template(chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    opened: list[Any] = [safe_open(shard, "numpy") for shard in shards]
    shard_of = {name: shard for shard in opened for name in shard.keys()}  # noqa: SIM118 (it is not a dictionary)
    for name in progress(list(shard_of)):
        values = shard_of[name].get_tensor(name).astype(np.float32)
        if ".q_proj." in name:
            values = _interleave_rotary_rows(values, config["num_attention_heads"])
        elif ".k_proj." in name:
            values = _interleave_rotary_rows(values, config["num_key_value_heads"])
        renamed = names.get_name(name, try_suffixes=(".weight",)) or name
        if values.ndim == 1:
            writer.add_tensor(renamed, values)
        else:
            precision = _Q4 if renamed.startswith("blk.") else _Q8
            writer.add_tensor(renamed, gguf.quantize(values, precision), raw_dtype=precision)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _interleave_rotary_rows(values: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    # The hub keeps each head's two rotary halves apart; llama.cpp wants them in pairs.
    return values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


def _describe_model(writer: gguf.GGUFWriter, config: Mapping[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)


def _describe_tokenizer(
    writer: gguf.GGUFWriter, family: Family, config: Mapping[str, Any], tokenizer: Mapping[str, Any]
) -> None:
    added = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    tokens = {id: token for token, id in tokenizer["model"]["vocab"].items()} | added
    # A control token is never shown, so `<tool_call>` may not be one.
    kinds = {
        token["id"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in tokenizer["added_tokens"]
    }
    ids = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list([tokens.get(id, f"[PAD{id}]") for id in ids])
    writer.add_token_types([kinds.get(id, gguf.TokenType.NORMAL) for id in ids])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
