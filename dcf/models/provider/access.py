"""Which provider a model's name means, and the address and key to use for it."""

import base64
import os
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from urllib.parse import unquote, urlsplit

from dcf.apis.base import Destination
from dcf.episode.messages import Json
from dcf.errors import InputError
from dcf.models.provider.library import library
from dcf.models.provider.network import is_this_machine
from dcf.models.provider.prices import listing
from dcf.secrets import remember, remember_credential, remember_environment, remember_url

_COMMON = ("openai", "anthropic", "gemini", "ollama_chat", "hosted_vllm", "openrouter", "sim")
_COMPATIBLE = ("openai", "hosted_vllm")
_IN_A_CLOUD = ("bedrock", "vertex_ai", "sagemaker")
_NO_KEY = "no-key"
_RESPONSES = "openai/responses/"


@dataclass(frozen=True)
class Access:
    """The provider, address and key for one model."""

    provider: str
    api_base: str | None = field(repr=False)
    api_key: str | None = field(repr=False)
    key_variable: str | None
    is_direct: bool = False
    """Whether dcf's own requests are sent without litellm."""
    needs_cloud_account: bool = False
    """Whether this is a dry run in which litellm would look for credentials to build a request."""

    @property
    def host(self) -> str | None:
        return urlsplit(self.api_base or "").hostname

    @property
    def is_openrouter(self) -> bool:
        return self.provider == "openrouter" or self.host == "openrouter.ai"

    def destination(self, model: str) -> Destination:
        entry, provider = listing(model, self.provider), self.provider
        only_responses = model.startswith(_RESPONSES) or entry.get("mode") == "responses"
        return Destination(
            model=model,
            provider=provider,
            is_listed=bool(entry),
            is_openai=provider == "openai" and self.host in (None, "api.openai.com"),
            is_openai_style=provider == "openai" or (provider == "hosted_vllm" and bool(self.host)),
            takes_only_responses=only_responses,
        )

    def arguments(self) -> Json:
        """The address and key, as arguments for litellm."""
        parts = urlsplit(self.api_base or "")
        credentials, _, host = parts.netloc.rpartition("@")
        if not credentials:
            return {"api_base": self.api_base, "api_key": self.api_key}
        # A user and password in the URL go as a header, since litellm cannot send both.
        remember(token := base64.b64encode(unquote(credentials).encode()).decode())
        return {
            "api_base": parts._replace(netloc=host).geturl(),
            "api_key": None if self.provider == "ollama_chat" else self.api_key,
            "extra_headers": {"Authorization": f"Basic {token}"},
        }


def find_access(
    model: str, api_base: str | None, key_variable: str | None, needs_key: bool = True
) -> Access:
    """A model's access, from the address and key variable in the flags or else the environment."""
    remember_environment()
    provider = _provider(model)
    if provider == "ollama":
        better = model.replace("ollama/", "ollama_chat/", 1)
        raise InputError(f"'{model}' would flatten the conversation into one prompt. Use {better}.")
    # litellm obeys these variables, so the run must record them. They go with the usual key.
    prefix = provider.removesuffix("_chat").upper()
    address = api_base or os.getenv(f"{prefix}_BASE_URL") or os.getenv(f"{prefix}_API_BASE")
    if address:
        _check_url(address)
        remember_url(address)
    is_direct = bool(address) and _is_plain_server(model, provider)
    if not is_direct and (provider == "ollama_chat" or not _is_mapped(model)):
        # Without an entry litellm searches its tables anew several times a call, and for Ollama
        # it asks the default address about the model.
        library().model_cost.setdefault(model, {"litellm_provider": provider, "mode": "chat"})
    if needs_key and not key_variable and (not api_base or is_this_machine(api_base)):
        key_variable = _usual_key_variable(provider)
    # Given no key at all, litellm would hand the provider's own to any server.
    key: str | None = _NO_KEY
    if needs_key and key_variable:
        key = _key_in(key_variable)
    elif needs_key and not address:
        _check_needs_no_key(model, provider)
        key = None
    return Access(
        provider=provider,
        api_base=address,
        api_key=key,
        key_variable=key_variable,
        is_direct=is_direct,
        needs_cloud_account=not needs_key and provider.startswith(_IN_A_CLOUD),
    )


def _usual_key_variable(provider: str) -> str | None:
    names = [f"{provider.upper()}_API_KEY"]
    if provider == "gemini":
        names.append("GOOGLE_API_KEY")
    return next((name for name in names if os.getenv(name, "").strip()), None)


def _key_in(variable: str) -> str:
    if not (key := os.getenv(variable, "").strip()):
        raise InputError(
            "--api-key-env must name an environment variable that is set, and not hold the "
            "key itself. Export the variable first."
        )
    if key != _NO_KEY:
        remember_credential(key)
    return key


def is_recent_gpt(model: str) -> bool:
    """Whether the name is that of one of OpenAI's reasoning models, which may not be listed yet."""
    return bool(re.search(r"gpt-[5-9]", model))


def _is_plain_server(model: str, provider: str) -> bool:
    """Whether litellm would send the request as it is to an OpenAI-style server."""
    # By its name, litellm gives one of OpenAI's own models another body, listed or not.
    is_openais = provider == "openai" and (is_recent_gpt(model) or model.startswith(_RESPONSES))
    return provider in _COMPATIBLE and not is_openais and not listing(model, provider)


def _provider(model: str) -> str:
    prefix, slash, rest = model.partition("/")
    if rest and prefix in _COMPATIBLE:
        return prefix
    litellm = library()
    providers = [getattr(provider, "value", provider) for provider in litellm.provider_list]
    if slash and rest and prefix in providers:
        return prefix
    if model in litellm.model_cost and not slash:
        provider = str(litellm.get_llm_provider(model)[1])
        if provider in ("openai", "anthropic"):
            return provider
    if ".py:" in model:
        raise InputError(f"For an agent in Python, write --model python:{model} --allow-code.")
    close = get_close_matches(prefix[:100].casefold(), [*providers, "sim"], n=1, cutoff=0.7)
    hint = f" Did you mean '{close[0]}'?" if slash and close else ""
    raise InputError(
        f"'{model}' names an unknown provider.{hint} Write the model as provider/name, with a "
        f"provider such as {', '.join(_COMMON)}."
    )


def _is_mapped(model: str) -> bool:
    try:
        library().get_model_info(model)
    except Exception:  # litellm raises nothing more specific.
        return False
    return True


def _check_needs_no_key(model: str, provider: str) -> None:
    usual = f"{provider.upper()}_API_KEY"
    missing = library().validate_environment(model).get("missing_keys", [])
    keys = [name for name in missing if name.endswith("API_KEY")]
    if keys or provider in ("openai", "anthropic", "gemini"):
        name = usual if usual in keys or not keys else keys[0]
        raise InputError(f"{model} needs an API key, and {name} is not set. Run: export {name}=...")


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(
            "The server's address (--api-base) must be a URL such as http://localhost:8000/v1."
        )
