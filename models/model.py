"""A model: where it is served, how it is sampled and what it costs."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.models.apis.catalogue import ApiName
from planfirst.models.caching import CacheMark, cache_rules
from planfirst.models.embedded.serving import serving
from planfirst.models.embedded.weights import DEFAULT_REPOSITORY, model_file
from planfirst.models.prices import Price, listed_price
from planfirst.models.providers import PROVIDERS, Address
from planfirst.models.tokens import TokenCounter, counter_for
from planfirst.secrecy import keep_secret
from planfirst.spec import split_spec
from planfirst.util.text import digest

DEFAULT_CAP = 32_000  # reasoning counts towards it. Halved, it falls just under the usual limits of smaller models
MODEST_CAP = 4096  # most replies fit in it, and nearly every server accepts it


@dataclass(frozen=True)
class Sampling:
    """What the user asked of every call."""

    temperature: float | None = 0.0  # None leaves it to the server
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    service_tier: str | None = None


@dataclass(frozen=True)
class Model:
    spec: str
    address: Address | None  # None for an embedded model, which has one only while it is served
    sampling: Sampling = field(default_factory=Sampling)
    price: Price | None = None
    request_timeout: float = 300
    api: ApiName = "chat"
    has_default_cap: bool = False  # the user gave none, so it yields to a server's limits, a budget and --tpm

    @cached_property
    def file(self) -> Path:
        return model_file(split_spec(self.spec)[0].partition("/")[2] or DEFAULT_REPOSITORY)

    @cached_property
    def location(self) -> str:
        """The server's URL, or what tells one model file from another."""
        if self.address:
            return self.address.base_url
        size = self.file.stat().st_size
        sampled = hashlib.sha256()
        with self.file.open("rb") as file:
            for part in range(8):
                file.seek(size * part // 8)
                sampled.update(file.read(1 << 16))
        return f"{size} bytes, sampled hash {sampled.hexdigest()[:12]}"

    @cached_property
    def identity(self) -> str:
        """Part of every reply's key. A new field may join it only when it is set, so that old keys stay valid."""
        asked = self.sampling
        return digest(
            self.spec,
            self.location,
            asked.temperature,
            asked.max_tokens,
            asked.reasoning_effort,
            asked.extra_body,
            *([] if self.api == "chat" else [self.api]),
        )

    @property
    def service_tier(self) -> str | None:
        """The one that is asked for."""
        extra = self.sampling.extra_body
        return extra.get("speed") or extra.get("service_tier") or self.sampling.service_tier

    @property
    def asked_price(self) -> Price | None:
        return self.price.at(self.service_tier) if self.price else None

    @cached_property
    def cache_mark(self) -> CacheMark | None:
        """How this model is asked to cache a prompt, if it must be."""
        if self.api == "messages":
            return "cache_control"
        mark = cache_rules(split_spec(self.spec)[0]).mark
        if mark == "cache_control" and (self.api == "responses" or self.is_on_compatibility_layer):
            return None
        return mark

    @property
    def is_on_compatibility_layer(self) -> bool:
        """Anthropic's imitation of Chat Completions, which has no prompt cache and ignores some settings."""
        return self.api == "chat" and bool(self.address and self.address.base_url == PROVIDERS["anthropic"].base_url)

    def smaller_default_cap(self, cap: int | None) -> int | None:
        """Half of it, down to a modest one. None if it is that already, or is the user's."""
        if self.has_default_cap and cap and cap > MODEST_CAP:
            return max(MODEST_CAP, cap // 2)
        return None

    @property
    def turns_thinking_off(self) -> bool:
        return self.api == "messages" and self.sampling.reasoning_effort == "none"

    @cached_property
    def counter(self) -> TokenCounter:
        return counter_for(hosted=bool(self.address and self.address.hosted))

    def speaking(self, api: str) -> "Model":
        """The same model through another API. --extra-body was written for its own, and is left out."""
        if api == self.api:
            return self
        return replace(self, api=api, sampling=replace(self.sampling, extra_body={}))

    def for_embeddings(self, name: str, address: Address) -> "Model":
        """The model of this name on the same server. It writes nothing, so any cap is true of it."""
        spec, price = self.spec, self.price
        if name != address.name and self.address:
            spec = split_spec(self.spec)[0].removesuffix(address.name) + name
            price = listed_price(spec)
        elif name != address.name:
            spec = f"{self.spec} as {name}"
        return Model(spec, replace(address, name=name), Sampling(None, 1), price, self.request_timeout)

    def check_key(self) -> None:
        if (address := self.address) and address.hosted and not address.key:
            raise InputError(f"{self.spec} needs a key. Set {address.key_variable} in the environment or in .env.")

    @contextmanager
    def served(self) -> Iterator[Address]:
        if self.address:
            yield self.address
            return
        with serving(self.file) as (url, key):
            keep_secret(key)
            yield Address(self.file.stem, url, key)


@contextmanager
def serving_models(models: Mapping[str, Model]) -> Iterator[dict[str, Address]]:
    """Embedded models that differ only in their options share a server."""
    with ExitStack() as stack:
        by_file = {model.file: model for model in models.values() if not model.address}
        served = {file: stack.enter_context(model.served()) for file, model in by_file.items()}
        yield {spec: model.address or served[model.file] for spec, model in models.items()}
