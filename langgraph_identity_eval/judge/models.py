"""Chat models by name."""

import os
from typing import Any

from langchain_core.language_models import BaseChatModel

from .._util.errors import InputError, describe
from .embedded.prepare import DEFAULT_MODEL, require_runtime
from .embedded.runtime import EmbeddedChat

_KEYS = {"openai": ("OPENAI_API_KEY",), "google_genai": ("GOOGLE_API_KEY", "GEMINI_API_KEY")}
_FORMS = "openai:MODEL, google_genai:MODEL, local or local:HUB_ID_OR_FOLDER"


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
        raise InputError(f"The {role} {model} needs an API key. Set {keys[0]}, or use `local`, which needs none.")
    from langchain.chat_models import init_chat_model

    try:
        chat: BaseChatModel = init_chat_model(f"{provider}:{name}", **(options if keys else {}))
    except Exception as error:
        raise InputError(f"The {role} {model} cannot be loaded ({describe(error, 200)}). Use {_FORMS}.") from error
    return chat


def name_of(model: BaseChatModel) -> str:
    """The model's name as a user would write it, where the model tells enough."""
    providers = {"openai-chat": "openai", "chat-google-generative-ai": "google_genai"}
    name = getattr(model, "model_name", None) or getattr(model, "model", None)
    if not isinstance(name, str):
        return type(model).__name__
    return f"{providers.get(model._llm_type, model._llm_type)}:{name.removeprefix('models/')}"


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
    return []
