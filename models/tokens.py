"""Our own token counts: for forecasts, for tracing tokens to their source, and for servers that report none."""

import json
import math
import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planfirst.messages import FIXED_LABELS, Part, Request
from planfirst.models.embedded.weights import DEFAULT_REPOSITORY
from planfirst.util.downloads import offline
from planfirst.util.threads import start_thread

if TYPE_CHECKING:
    from tiktoken import Encoding

TOKENS_PER_MESSAGE = 4  # a chat template's markers

_LONG = 10_000  # characters
_SAMPLES, _SAMPLE_LENGTH = 10, 400
_SMOLLM_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class TokenCounter:
    def __init__(self, encoding: "Encoding | None") -> None:
        self.name = encoding.name if encoding else "four bytes a token"
        self._encoding = encoding
        self._count_short = lru_cache(maxsize=4096)(self._count)
        self._count_long = lru_cache(maxsize=32)(self._count)

    def count(self, text: str) -> int:
        return self._count_long(text) if len(text) > _LONG else self._count_short(text)

    def _count(self, text: str) -> int:
        if self._encoding is None:
            return math.ceil(len(text.encode("utf-8", "replace")) / 4)
        return len(self._encoding.encode_ordinary(text))

    def parts(self, request: Request, *, exactly: bool = False) -> tuple[int, ...]:
        """Count the native tool definitions' tokens, then each part's, with a message's markers on its first."""
        counts = [self.count(request.tools_json + request.schema)]
        for message in request.messages:
            overhead = TOKENS_PER_MESSAGE + self.count(message.calls_json)
            first, *rest = [self.count(part.text) if exactly else self._estimate(part) for part in message.parts] or [0]
            counts += [overhead + first, *rest]
        return tuple(counts)

    def request(self, request: Request) -> int:
        return sum(self.parts(request, exactly=True))

    def _estimate(self, part: Part) -> int:
        """To count a long result is slow, and its share of a bill needs no more than a sample."""
        text = part.text
        if len(text) <= _LONG or part.label in FIXED_LABELS:
            return self.count(text)
        starts = (place * len(text) // _SAMPLES for place in range(_SAMPLES))
        sample = "".join(text[start : start + _SAMPLE_LENGTH] for start in starts)
        return round(self.count(sample) * len(text) / len(sample))


def most_input_tokens(request: Request) -> int:
    """A bound that holds for any tokenizer, since no token is shorter than a byte."""
    texts = [request.tools_json, request.schema, *(m.text + m.calls_json + m.provider_state for m in request.messages)]
    hidden_preamble = 512 if request.tools else 64
    size = sum(len(text.encode("utf-8", "replace")) + 8 for text in texts)
    return hidden_preamble + max(size, len(request.forwarded.body) if request.forwarded else 0)


@cache
def counter_for(*, hosted: bool) -> TokenCounter:
    """OpenAI's encoding for a hosted model; otherwise, or offline, the embedded model's if it is on disk."""
    return TokenCounter((_openai_encoding() if hosted and not offline() else None) or _embedded_encoding())


def _openai_encoding() -> "Encoding | None":
    import tiktoken

    try:  # tiktoken's download has no time-out of its own
        return start_thread(lambda: tiktoken.get_encoding("o200k_base")).result(timeout=20)
    except (OSError, ValueError):
        return None


def _embedded_encoding() -> "Encoding | None":
    with warnings.catch_warnings(action="ignore"):  # in a notebook, of progress bars that this never draws
        from huggingface_hub import try_to_load_from_cache

    for repository in (DEFAULT_REPOSITORY, DEFAULT_REPOSITORY.replace("1.7B", "135M")):  # one vocabulary
        if isinstance(path := try_to_load_from_cache(repository, "tokenizer.json"), str):
            return encoding_from_vocabulary(json.loads(Path(path).read_bytes()))
    return None


def encoding_from_vocabulary(tokenizer: dict[str, Any]) -> "Encoding":
    from tiktoken import Encoding

    # A byte-level vocabulary writes unprintable bytes as the characters from U+0100 on.
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    to_latin1 = {256 + index: byte for index, byte in enumerate(hidden)}
    special = {token["content"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"]
    ranks = {t.translate(to_latin1).encode("latin-1"): rank for t, rank in vocabulary.items() if t not in special}
    for byte in range(256):  # tiktoken needs every single byte, and this vocabulary lacks some
        ranks.setdefault(bytes([byte]), len(vocabulary) + byte)
    return Encoding("smollm2", pat_str=_SMOLLM_WORDS, mergeable_ranks=ranks, special_tokens={})
