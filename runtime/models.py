"""Models, as the settings and their own options describe them."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from planfirst.errors import InputError
from planfirst.models.apis.catalogue import APIS, ApiName
from planfirst.models.embedded.serving import makes_native_calls
from planfirst.models.embedded.weights import TOOL_CALLING_MODEL
from planfirst.models.model import DEFAULT_CAP, Model, Sampling
from planfirst.models.prices import FREE, Price, prices_of
from planfirst.models.providers import base_urls, is_embedded, locate
from planfirst.runtime.config import AgentConfig
from planfirst.runtime.settings import AgentSettings, ServiceTier
from planfirst.spec import read_options, split_spec

CAP_IN_PLACE_OF_NONE = 64_000  # the Messages API needs one


def model_options(
    *,
    base_url: str | None = None,
    key_env: str | None = None,
    api: ApiName | None = None,
    reasoning_effort: str | None = None,
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | Literal["default"] | None = None,
    max_tokens: Annotated[int, Field(ge=0)] | None = None,
    service_tier: ServiceTier | None = None,
) -> None:
    """What may follow a model's name. For that model, each takes the place of the flag of the same name.

    `key_env` names the variable that holds its key. `temperature` is a number, or `default` to send none.
    """


def read_models(
    specs: Iterable[str],
    settings: AgentSettings,
    stored_apis: Mapping[str, ApiName] = {},
    embedders: Collection[str] = (),
) -> dict[str, Model]:
    """`stored_apis` are those that a run has spoken to each. `embedders` are those of the specs that only embed."""
    specs = list(dict.fromkeys(specs))
    remote = [spec for spec in specs if not is_embedded(spec)]
    prices, urls = prices_of(remote, settings.price, embedders), base_urls(remote, settings.base_url)
    models = {s: _model(s, urls.get(s), prices.get(s, FREE), stored_apis.get(s), settings) for s in specs}
    for model in models.values():
        _check(model, settings)
    return models


def check_base_url(settings: AgentSettings, models: Iterable[Model]) -> None:
    if settings.base_url and not any(model.address for model in models):
        raise InputError("--base-url needs the name of a model on that server. Add --model NAME.")


def check_native_calls(config: AgentConfig, model: Model) -> None:
    """Another server cannot be asked without a call."""
    if config.architecture.native_calls and not model.address and not makes_native_calls(model.file):
        raise InputError(
            f"{model.spec} cannot make native tool calls, so {config.label} would score 0 for no fault of its own. "
            f"Use --model {TOOL_CALLING_MODEL}, or leave that agent out."
        )


def _model(
    spec: str, base_url: str | None, price: Price | None, stored_api: ApiName | None, settings: AgentSettings
) -> Model:
    name, typed = split_spec(spec)
    options = read_options(name, model_options, typed)

    def chosen(setting: str) -> Any:
        return options.get(setting, getattr(settings, setting))

    base_url = options.get("base_url", base_url)
    if not is_embedded(spec):
        address, tier = locate(spec, base_url, options.get("key_env")), chosen("service_tier")
        default_cap, default_timeout = DEFAULT_CAP, 900
    elif misplaced := options.keys() & {"base_url", "key_env", "service_tier"}:
        raise InputError(f"{name} runs on this machine, so it takes no {min(misplaced)}. Remove that.")
    else:
        address, tier, default_cap, default_timeout = None, None, 512, 1800
    api = chosen("api") or stored_api or (address.api if address else "chat")
    cap = default_cap if chosen("max_tokens") is None else chosen("max_tokens") or None
    if cap is None and api == "messages":
        cap = CAP_IN_PLACE_OF_NONE
    temperature = None if chosen("temperature") == "default" else chosen("temperature")
    sampling = Sampling(temperature, cap, chosen("reasoning_effort") or None, settings.extra_body, tier)
    timeout = settings.request_timeout or default_timeout
    return Model(spec, address, sampling, price, timeout, api, has_default_cap=chosen("max_tokens") is None)


def _check(model: Model, settings: AgentSettings) -> None:
    if names := sorted({"model", "stream", *APIS[model.api].own_fields} & settings.extra_body.keys()):
        raise InputError(f"--extra-body may not set {names[0]!r}, which planfirst sets and meters. Remove it.")
    if settings.budget and model.price is None:
        raise InputError(
            f"--budget needs a price, and none is known for {model.spec}. Give --price {model.spec}=IN,OUT."
        )
    if settings.budget and model.sampling.max_tokens is None:
        raise InputError("--budget needs an output cap to reserve. Give --max-tokens above 0.")
    tier = model.sampling.service_tier
    if tier not in (None, "default") and model.api == "messages":
        raise InputError(
            f"The Messages API has no {tier} tier, so {model.spec} cannot use it. "
            f"Remove --service-tier, or add :service_tier={tier} to the other models' names."
        )
    if tier == "flex" and settings.timeout:
        raise InputError("A flex call may wait for minutes in a queue, so --timeout would score luck. Remove one.")
    if model.is_on_compatibility_layer:
        warnings.warn(
            f"{model.spec} is called through Anthropic's imitation of Chat Completions, which has no prompt cache "
            "and ignores --reasoning-effort and structured output. For those, add --api messages in a new run.",
            stacklevel=1,
        )
