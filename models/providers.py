"""From a `--model` value to a server, a model name and the one key that may be sent there."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from dotenv import dotenv_values

from planfirst.errors import InputError, unknown
from planfirst.models.apis.catalogue import ApiName
from planfirst.secrecy import keep_secret, keep_secret_variables
from planfirst.spec import split_spec

EXAMPLE_MODEL = "openai/gpt-6-luna"  # a current, cheap model for messages to suggest


@dataclass(frozen=True)
class Provider:
    base_url: str | None
    key_variable: str
    url_variable: str | None = None
    priced_as: str | None = None  # its id in genai-prices; None for a server of your own
    cap_field: str = "max_tokens"  # in Chat Completions
    api: ApiName = "chat"  # its own
    prices_by_tier: bool = False  # whether `service_tier` changes what a call costs


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "openai",
        cap_field="max_completion_tokens",
        api="responses",
        prices_by_tier=True,
    ),
    "azure": Provider(
        None,
        "AZURE_OPENAI_API_KEY",
        "AZURE_OPENAI_ENDPOINT",
        "azure",
        cap_field="max_completion_tokens",
        api="responses",
        prices_by_tier=True,
    ),
    "anthropic": Provider(
        "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "anthropic", api="messages"
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        priced_as="google",
        prices_by_tier=True,
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", priced_as="openrouter", prices_by_tier=True
    ),
    "groq": Provider("https://api.groq.com/openai/v1", "GROQ_API_KEY", priced_as="groq"),
    "together": Provider("https://api.together.xyz/v1", "TOGETHER_API_KEY", priced_as="together"),
    "deepseek": Provider("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", priced_as="deepseek"),
    "ollama": Provider("http://localhost:11434/v1", "OLLAMA_API_KEY"),
    "vllm": Provider("http://localhost:8000/v1", "VLLM_API_KEY"),
    "lmstudio": Provider("http://localhost:1234/v1", "LMSTUDIO_API_KEY"),
}


@dataclass(frozen=True)
class Address:
    """Where a model is served."""

    name: str
    base_url: str
    key: str = field(default="", repr=False)
    key_variable: str = ""
    cap_field: str = "max_tokens"
    hosted: bool = False  # at a provider's own URL
    api: ApiName = "chat"  # that it is taken to speak


def is_embedded(spec: str) -> bool:
    return split_spec(spec)[0].partition("/")[0] == "local"


def split_model(spec: str) -> tuple[Provider, str]:
    """A name with no known provider before its first slash is a name on an OpenAI-style server."""
    spec = split_spec(spec)[0]
    prefix, _, name = spec.partition("/")
    if prefix in PROVIDERS and not name:
        raise InputError(f"--model {spec} names no model. Write {prefix}/NAME.")
    return (PROVIDERS[prefix], name) if prefix in PROVIDERS else (PROVIDERS["openai"], spec)


def names_no_provider(spec: str) -> bool:
    return split_spec(spec)[0].partition("/")[0] not in PROVIDERS


def read_environment() -> dict[str, str | None]:
    """Read, not loaded: tools and child processes have no need of the keys in .env."""
    environment = {**dotenv_values(".env", encoding="utf-8-sig"), **os.environ}
    keep_secret_variables(environment)
    return environment


def base_urls(specs: Sequence[str], base_url: str | None) -> dict[str, str]:
    """The models that --base-url is for: those with no URL of their own, or else all, if they share a provider."""
    if base_url is None:
        return {}
    specs = [spec for spec in specs if "base_url" not in split_spec(spec)[1]]
    without_url = [spec for spec in specs if names_no_provider(spec) or not split_model(spec)[0].priced_as]
    if not without_url and len({split_model(spec)[0] for spec in specs}) > 1:
        raise InputError(
            f"--base-url cannot stand for several providers ({', '.join(specs)}): it would be sent all their keys. "
            "If it serves them all, put openai/ before each name."
        )
    return dict.fromkeys(without_url or specs, base_url)


def locate(spec: str, base_url: str | None, key_variable: str | None = None) -> Address:
    provider, name = split_model(spec)
    environment = read_environment()
    if key_variable:
        if not environment.get(key_variable):
            raise InputError("The variable that key_env= names is not set. Give the name of one that holds the key.")
        provider = replace(provider, key_variable=key_variable)
        keep_secret((environment[key_variable] or "").strip())
    given_url = base_url or environment.get(provider.url_variable or "")
    if names_no_provider(spec) and not given_url:
        hint = f"Write PROVIDER/NAME, such as {EXAMPLE_MODEL}, or give --base-url."
        raise unknown("provider", spec.partition("/")[0], ["local", *PROVIDERS], hint)
    url = _checked_url(given_url or provider.base_url, provider)
    hosted = provider.priced_as is not None and (provider.base_url is None or _is_own_host(url, provider))
    # Most servers of one's own speak only Chat Completions. A gateway that Anthropic's SDK is sent to speaks its API.
    is_its_gateway = not base_url and (provider.base_url is None or provider.api == "messages")
    api = provider.api if _is_own_host(url, provider) or is_its_gateway else "chat"
    key = (environment.get(provider.key_variable) or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{provider.key_variable} holds characters that no key has. Copy the key again.")
    # Other servers may ignore the newer name of the cap, and then write without any.
    return Address(name, url, key, provider.key_variable, provider.cap_field if hosted else "max_tokens", hosted, api)


def _is_own_host(url: str, provider: Provider) -> bool:
    """Regional ones count, such as eu.api.openai.com."""
    own = urlsplit(provider.base_url).hostname if provider.base_url else "azure.com"
    return f".{urlsplit(url).hostname}".endswith(f".{own}")


def _checked_url(url: str | None, provider: Provider) -> str:
    if url is None:
        raise InputError(f"Set {provider.url_variable} to your resource's URL, or give --base-url.")
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if "@" in url or "?" in url:
        raise InputError(f"The base URL may not hold a password or a query. Put the key in {provider.key_variable}.")
    if not valid:
        raise InputError(f"{url!r} is not a base URL. Write it like http://localhost:8000/v1.")
    url = re.sub(r"/(chat/completions|responses|messages)$", "", url.strip().rstrip("/"))
    return f"{url}/openai/v1" if provider.priced_as == "azure" and not parts.path.strip("/") else url
