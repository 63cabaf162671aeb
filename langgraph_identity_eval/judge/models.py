"""Chat models by name."""

import os
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._util._compat import llm_type_of
from .._util.errors import InputError, describe
from ..schema.base import digest
from .embedded.prepare import DEFAULT_MODEL, require_runtime
from .embedded.runtime import EmbeddedChat

_KEYS = {
    "openai": ("OPENAI_API_KEY",),
    "google_genai": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
}
_TAKE_OPTIONS = {*_KEYS, "azure_openai", "deepseek", "groq", "xai"}
_PROVIDERS = {"google-generative-ai": "google_genai", "azure-openai": "azure_openai"}
_ENDPOINT_FIELDS = ("azure_endpoint", "openai_api_base", "anthropic_api_url", "api_base", "base_url")
_ENDPOINT_VARIABLES = ("OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST", "LANGSMITH_GATEWAY")
_FORMS = "openai:MODEL, anthropic:MODEL, google_genai:MODEL, ollama:MODEL, local or local:HUB_ID_OR_FOLDER"


def load_model(model: str | BaseChatModel, role: str = "model", **options: Any) -> BaseChatModel:
    """A chat model, with no parameter that the user did not ask for. `options` go to a hosted model's client."""
    if isinstance(model, BaseChatModel):
        return model
    if not isinstance(model, str):
        raise InputError(f"The {role} is a {type(model).__name__}. Give a LangChain chat model, or one of {_FORMS}.")
    provider, _, name = (part.strip() for part in model.partition(":"))
    provider = provider.casefold().replace("-", "_")
    if provider == "local":
        require_runtime()
        return EmbeddedChat(model=name or DEFAULT_MODEL)
    if not name:
        raise InputError(f"The {role} {model!r} needs a provider and a name: {_FORMS}.")
    keys = _KEYS.get(provider, ())
    routed = os.environ.get("GOOGLE_GENAI_USE_VERTEXAI") or os.environ.get("LANGSMITH_GATEWAY")
    if keys and not routed and not any(os.environ.get(key) for key in keys):
        raise InputError(
            f"The {role} {model} needs an API key. Set {keys[0]} (to any text, if your own server asks for none), "
            "or use `local`."
        )
    from langchain.chat_models import init_chat_model

    try:
        chat: BaseChatModel = init_chat_model(f"{provider}:{name}", **(options if provider in _TAKE_OPTIONS else {}))
    except ImportError as error:
        raise InputError(f"The {role} {model} needs a package that is not installed. {error}") from error
    except Exception as error:
        raise InputError(f"The {role} {model} cannot be loaded ({describe(error, 200)}). Use {_FORMS}.") from error
    return chat


def provider_of(model: BaseChatModel) -> str:
    """The provider as `init_chat_model` names it."""
    kind = llm_type_of(model).removeprefix("chat-").removesuffix("-chat")
    return _PROVIDERS.get(kind, kind)


def name_of(model: BaseChatModel) -> str:
    """The model's name as a user would write it, where the model tells enough. On Azure that is the deployment's."""
    names = (getattr(model, field, None) for field in ("deployment_name", "model_name", "model"))
    name = next((name for name in names if name and isinstance(name, str)), None)
    return f"{provider_of(model)}:{name.removeprefix('models/')}" if name else type(model).__name__


def identity_of(model: BaseChatModel) -> str:
    """A hash of the name and the server, since two servers may give one name to different models."""
    endpoints = [str(getattr(model, field, "")) for field in _ENDPOINT_FIELDS]
    return digest(name_of(model), endpoints, [os.environ.get(name) for name in _ENDPOINT_VARIABLES])


def is_served(model: BaseChatModel) -> bool:
    """Whether this is a provider's client, with a key, a quota or an address that can be wrong."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__} - {"langchain_core"}
    return any(package.startswith("langchain_") for package in packages)


def make_ready(model: object) -> None:
    """Does any download and preparation that the model needs, so that it falls in no turn's time limit."""
    if isinstance(model, EmbeddedChat):
        model.runtime.prepare()


def serves_one_at_a_time(model: object) -> bool:
    """Whether requests to this model queue, so that time limits have to allow for the wait."""
    return isinstance(model, EmbeddedChat)


def judge_notices(name: str | None) -> list[str]:
    """What the reader of a report should know about the judge of this name."""
    if name and name.startswith("local:"):
        return ["The embedded judge is small, and was tried in English only. Read the quotes before you act."]
    if name and name.startswith("recorded:"):
        return [
            "This is the recorded demo. No model was called: the replies are those that a capable model gave earlier."
        ]
    return []
