"""Which provider a model's name means, and the address and key to use for it."""

import base64
import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from dcf.episode.messages import Json
from dcf.errors import InputError, suggestion
from dcf.models.provider.library import library
from dcf.models.provider.prices import listing
from dcf.secrets import remember, remember_credential, remember_environment, remember_url

_COMMON = ("openai", "anthropic", "gemini", "ollama_chat", "hosted_vllm", "openrouter", "sim")
_COMPATIBLE = ("openai", "hosted_vllm")
_NO_KEY = "no-key"


@dataclass(frozen=True)
class Access:
    provider: str
    api_base: str | None = field(repr=False)
    api_key: str | None = field(repr=False)
    key_variable: str | None
    is_direct: bool = False
    """Whether it is reached without litellm."""
    needs_cloud_account: bool = False
    """In a dry run: litellm would look for credentials before it builds any request."""

    def arguments(self) -> Json:
        """A user and password in the URL go as a header, since litellm cannot send both."""
        parts = urlsplit(self.api_base or "")
        credentials, _, host = parts.netloc.rpartition("@")
        if not credentials:
            return {"api_base": self.api_base, "api_key": self.api_key}
        remember(token := base64.b64encode(unquote(credentials).encode()).decode())
        return {
            "api_base": parts._replace(netloc=host).geturl(),
            "api_key": None if self.provider == "ollama_chat" else self.api_key,
            "extra_headers": {"Authorization": f"Basic {token}"},
        }


def find_access(
    model: str, api_base: str | None, key_variable: str | None, needs_key: bool = True
) -> Access:
    remember_environment()
    provider = _provider(model)
    if provider == "ollama":
        better = model.replace("ollama/", "ollama_chat/", 1)
        raise InputError(f"'{model}' would flatten the conversation into one prompt. Use {better}.")
    # litellm obeys these variables, so the run must record them. They go with the usual key.
    elsewhere = bool(api_base) and not is_this_machine(api_base or "")
    prefix = provider.removesuffix("_chat").upper()
    api_base = (
        api_base or os.environ.get(f"{prefix}_BASE_URL") or os.environ.get(f"{prefix}_API_BASE")
    )
    if api_base:
        _check_url(api_base)
        remember_url(api_base)
    is_direct = bool(api_base) and _is_plain_server(model, provider)
    if not is_direct and (provider == "ollama_chat" or not _is_mapped(model)):
        # Without an entry litellm searches its tables anew several times a call, and for Ollama
        # it asks the default address about the model.
        library().model_cost.setdefault(model, {"litellm_provider": provider, "mode": "chat"})
    usual = [f"{provider.upper()}_API_KEY", *(["GOOGLE_API_KEY"] if provider == "gemini" else [])]
    if not needs_key:
        key = _NO_KEY
    elif key_variable:
        if not (key := os.environ.get(key_variable, "").strip()):
            raise InputError(
                "--api-key-env must name an environment variable that is set, and not hold the "
                "key itself. Export the variable first."
            )
    elif elsewhere:
        # Given no key, litellm would hand the provider's own to any server.
        key = _NO_KEY
    else:
        key_variable = next((name for name in usual if os.environ.get(name, "").strip()), None)
        key = os.environ[key_variable].strip() if key_variable else _NO_KEY if api_base else ""
    if not key:
        _require_key(model, usual[0], provider)
    if key != _NO_KEY:
        remember_credential(key)
    in_cloud = not needs_key and provider.startswith(("bedrock", "vertex_ai", "sagemaker"))
    return Access(provider, api_base, key or None, key_variable, is_direct, in_cloud)


def _is_plain_server(model: str, provider: str) -> bool:
    """By its name, litellm gives one of OpenAI's own models another body, listed or not."""
    is_openais = provider == "openai" and re.search(r"gpt-[5-9]|^openai/responses/", model)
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
    hint = suggestion(prefix, [*providers, "sim"]) if slash else ""
    raise InputError(
        f"'{model}' names an unknown provider. {hint if hint.startswith('Did') else ''}".strip()
        + f" Write the model as provider/name, with a provider such as {', '.join(_COMMON)}."
    )


def _is_mapped(model: str) -> bool:
    try:
        library().get_model_info(model)
    except Exception:  # litellm raises nothing more specific.
        return False
    return True


def _require_key(model: str, usual: str, provider: str) -> None:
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


def is_this_machine(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
