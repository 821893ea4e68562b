"""The providers a model spec can name: each one's protocol, address and credentials."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from trialrun._core.errors import ProviderError, UsageError
from trialrun._core.jsonish import JsonObject, to_json, to_utf8, without
from trialrun._core.text import suggest
from trialrun._protocols.codec import ChatCodec
from trialrun._protocols.gemini_sending import as_sent
from trialrun._protocols.routes import ANTHROPIC, CONVERSE, GEMINI, OPENAI_CHAT, OPENAI_RESPONSES
from trialrun._runtime.credentials import is_placeholder, read_placeholder, real_value

_OPENAI_MODELS = r"(?:ft:)?(?:gpt-(?!oss)|chatgpt|o\d)"
# Vertex's name for the version that `anthropic:` asks for. The next one has no `temperature`.
_VERTEX_ANTHROPIC_VERSION = "vertex-2023-10-16"
# Google's methods for embeddings, by the field that only their requests have.
_GOOGLE_EMBEDS = {"requests": "batchEmbedContents", "content": "embedContent", "instances": "predict"}
# The variables that hold each provider's address, in the order in which they count.
BASE_URL_VARIABLES = {
    "openai": ("OPENAI_BASE_URL",),
    "azure": ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL",),
    "gemini": ("GOOGLE_GEMINI_BASE_URL",),
    "bedrock": ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"),
    # Only Claude reads the first.
    "vertex": ("ANTHROPIC_VERTEX_BASE_URL", "GOOGLE_VERTEX_BASE_URL"),
    "ollama": ("OLLAMA_HOST",),
}


class Access(NamedTuple):
    """What the user passed to `Model`. The environment fills in the rest, and only when a call goes live."""

    base_url: str | None
    api_key: str | None


class Post(NamedTuple):
    url: str
    headers: dict[str, str]
    body: JsonObject

    @property
    def content(self) -> bytes:
        return to_utf8(to_json(self.body))


class Provider(NamedTuple):
    """`own_models` matches the names that the provider itself serves. Others are behind a compatible server.

    What is sent goes by the model's name and never by the host, so that a replay needs none of the environment.
    """

    name: str
    codec: ChatCodec
    address: Callable[[Access, JsonObject], Post]
    own_models: str | None = None
    free: bool = False
    # Finding its key may take a request of its own.
    may_sign_in: bool = False
    # Its headers hold a signature, which is good for only a few minutes.
    signs: bool = False
    # The same provider, for the models that it serves in another protocol.
    other: Provider | None = None
    # Like `address`, for its embeddings.
    embeds_at: Callable[[Access, JsonObject], Post] | None = None

    def for_model(self, model: str) -> Provider:
        return self.other if self.other is not None and self.other.serves(model) else self

    def serves(self, model: str) -> bool:
        return self.own_models is not None and _is_named(self.own_models, model)


@functools.lru_cache(maxsize=256)
def _is_named(pattern: str, model: str) -> bool:
    return re.match(pattern, model.rpartition("/")[2]) is not None


def parse_spec(spec: object) -> tuple[Provider, str]:
    return _parsed(spec) if type(spec) is str else _parse(spec)


def _parse(spec: object) -> tuple[Provider, str]:
    match = re.fullmatch(r"([^:/]+)[:/](.+)", spec.strip()) if isinstance(spec, str) else None
    if match is None or not match[2].strip():
        raise UsageError(
            f"{spec!r} is not a model spec. Write provider:model, such as 'openai:gpt-5.4-mini' or 'ollama:llama3.2'. "
            f"Providers: {', '.join(PROVIDERS)}."
        )
    if match[1] == "nli":
        raise UsageError(
            f"{spec!r} only tells whether sources back a sentence. Use it in supported(), and a chat model here."
        )
    if (provider := PROVIDERS.get(match[1].lower())) is None:
        raise UsageError(
            f"{spec!r} names the unknown provider {match[1]!r}.{suggest(match[1], PROVIDERS)} Providers: "
            f"{', '.join(PROVIDERS)}. For any OpenAI-compatible service, write 'openai:<model>' and set base_url; "
            "for a Hugging Face repository, 'local:<owner>/<name>'."
        )
    return provider.for_model(match[2].strip()), match[2].strip()


_parsed = functools.lru_cache(maxsize=256)(_parse)


def _first_set(given: str | None, *variables: str) -> str | None:
    if given and not is_placeholder(given):
        return given.strip()
    return next(filter(None, map(real_value, variables)), None)


def _base_url(access: Access, *variables: str) -> str | None:
    url = _first_set(access.base_url, *variables)
    if url is not None and not url.startswith(("http://", "https://")):
        raise UsageError(f"The base URL must start with http:// or https://. Check base_url and {variables[0]}.")
    return url and url.rstrip("/")


def _key(access: Access, custom_url: str | None, *variables: str) -> str | None:
    """A server of the user's own may need no key."""
    placeholder = read_placeholder(access.api_key or "")
    if placeholder is not None:
        # The program chose that variable, and the usual one may hold another provider's key.
        variables = (placeholder.variable,)
    key = _first_set(access.api_key, *variables)
    if key is None and (custom_url is None or (placeholder is not None and placeholder.is_needed)):
        raise _no_key(f"Set {variables[0]}")
    if key is not None and not (key.isascii() and key.isprintable()):
        raise UsageError(f"The API key holds a line break or a character that is not ASCII. Check {variables[0]}.")
    return key


def _no_key(remedy: str) -> ProviderError:
    return ProviderError(
        f"This call is not recorded and there is no API key to make it with. {remedy}, or pass api_key= to Model.",
        status=401,
    )


def _bearer(token: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"} if token else {}


def _openai(path: str, access: Access, body: JsonObject) -> Post:
    url = _base_url(access, *BASE_URL_VARIABLES["openai"])
    headers = _bearer(_key(access, url, "OPENAI_API_KEY"))
    for header, variable in (("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")):
        if value := real_value(variable):
            headers[header] = value
    return Post(f"{url or 'https://api.openai.com/v1'}/{path}", headers, body)


def _azure(path: str, access: Access, body: JsonObject) -> Post:
    url = _base_url(access, *BASE_URL_VARIABLES["azure"])
    if url is None:
        raise UsageError("An azure model needs its resource's address. Set AZURE_OPENAI_ENDPOINT, or pass base_url=.")
    # As in the SDK, a token in the environment beats a key there.
    token = None if _first_set(access.api_key) else real_value("AZURE_OPENAI_AD_TOKEN")
    key = None if token else _key(access, url, "AZURE_OPENAI_API_KEY", "AZURE_API_KEY")
    headers = {"api-key": key} if key else _bearer(token or _entra_token())
    root = re.sub(r"/openai(/v1)?$", "", url)
    version = _first_set(None, "OPENAI_API_VERSION", "AZURE_API_VERSION")
    if version and version not in ("v1", "preview", "latest"):
        deployment = "" if path == "responses" else f"deployments/{quote(body['model'], safe='')}/"
        return Post(f"{root}/openai/{deployment}{path}?api-version={version}", headers, body)
    return Post(f"{root}/openai/v1/{path}", headers, body)


def _entra_token() -> str:
    try:
        from azure.core.exceptions import AzureError

        tokens = _entra_tokens()
    except ImportError:
        raise _no_key("Set AZURE_OPENAI_API_KEY, install trialrun's [azure] extra for Entra ID") from None
    try:
        return tokens()
    except AzureError as error:
        reason = str(error).strip().splitlines()[0]
        raise _no_key(f"Entra ID gave no token ({reason}). Run `az login`, set AZURE_OPENAI_API_KEY") from None


@functools.cache
def _entra_tokens() -> Callable[[], str]:
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    return get_bearer_token_provider(DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default")


def _anthropic(access: Access, body: JsonObject) -> Post:
    url = _base_url(access, *BASE_URL_VARIABLES["anthropic"])
    token = None if _first_set(access.api_key, "ANTHROPIC_API_KEY") else real_value("ANTHROPIC_AUTH_TOKEN")
    key = None if token else _key(access, url, "ANTHROPIC_API_KEY")
    headers = {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else _bearer(token))}
    return Post(f"{(url or 'https://api.anthropic.com').removesuffix('/v1')}/v1/messages", headers, body)


def _google_method(body: JsonObject) -> str:
    for field, method in _GOOGLE_EMBEDS.items():
        if field in body and "contents" not in body:
            return method
    return "streamGenerateContent?alt=sse" if body.get("stream") else "generateContent"


def _gemini(access: Access, body: JsonObject) -> Post:
    url = _base_url(access, *BASE_URL_VARIABLES["gemini"])
    key = _key(access, url, "GOOGLE_API_KEY", "GEMINI_API_KEY")
    root = url or "https://generativelanguage.googleapis.com"
    if not re.search(r"/v1\w*$", root):
        # The SDK's default is v1, which lacks the features that are still in preview.
        version = real_value("GOOGLE_GENAI_API_VERSION") or "beta"
        root += "/v1beta" if version == "beta" else f"/{version}"
    path = f"models/{quote(body['model'].removeprefix('models/'), safe='')}:{_google_method(body)}"
    return Post(f"{root}/{path}", {"x-goog-api-key": key} if key else {}, as_sent(body, to_vertex=False))


def _bedrock(method: str, access: Access, body: JsonObject) -> Post:
    from trialrun._runtime import aws

    root = _base_url(access, *BASE_URL_VARIABLES["bedrock"]) or aws.bedrock_url()
    url = f"{root}/model/{quote(body['model'], safe='')}/{method}{'-stream' if body.get('stream') else ''}"
    post = Post(url, {"content-type": "application/json"}, without(body, "model", "stream"))
    key = _key(access, root, aws.API_KEY_VARIABLE)
    return post._replace(headers=aws.signed("POST", url, post.headers, post.content, key))


def _vertex_gemini(access: Access, body: JsonObject) -> Post:
    url = _base_url(access, *BASE_URL_VARIABLES["vertex"][1:])
    project, location = real_value("GOOGLE_CLOUD_PROJECT"), real_value("GOOGLE_CLOUD_LOCATION")
    # As in the SDK, a project or a location in the environment beats a key there.
    has_key = _first_set(access.api_key, *(() if project or location else ("GOOGLE_API_KEY", "GEMINI_API_KEY")))
    key = has_key and _key(access, url, "GOOGLE_API_KEY", "GEMINI_API_KEY")
    version = real_value("GOOGLE_GENAI_API_VERSION") or "beta"
    root, path, headers = _at_vertex(body["model"], "google", project, location, {"x-goog-api-key": key} if key else {})
    root = url or root
    if not re.search(r"/v1\w*$", root):
        root += "/v1beta1" if version == "beta" else f"/{version}"
    return Post(f"{root}/{path}:{_google_method(body)}", headers, as_sent(body, to_vertex=True))


def _vertex_claude(access: Access, body: JsonObject) -> Post:
    """Vertex takes no API key for these models, so one that is given is an access token."""
    url = _base_url(access, *BASE_URL_VARIABLES["vertex"])
    project = _first_set(None, "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    location = _first_set(None, "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION")
    token = _first_set(access.api_key) and _key(access, url, "api_key")
    root, path, headers = _at_vertex(body["model"], "anthropic", project, location, _bearer(token))
    root = re.sub(r"/v1\w*$", "", url or root)
    method = "streamRawPredict" if body.get("stream") else "rawPredict"
    sent = {"anthropic_version": _VERTEX_ANTHROPIC_VERSION} | without(body, "model")
    return Post(f"{root}/v1/{path}:{method}", headers, sent)


def _at_vertex(
    model: str, publisher: str, project: str | None, location: str | None, headers: dict[str, str]
) -> tuple[str, str, dict[str, str]]:
    """The server, the model's path and the headers. With none given, those are of Google's default credentials."""
    if not headers:
        from trialrun._models.google_credentials import sign_in

        headers, own_project = sign_in()
        project = project or own_project
    if in_full := re.match(r"projects/[^/]+/locations/([^/]+)/", model):
        path, location = model, in_full[1]
    else:
        owner, _, name = model.removeprefix("models/").rpartition("/")
        path = model if owner.startswith("publishers/") else f"publishers/{owner or publisher}/models/{name}"
        if "x-goog-api-key" in headers:
            location = None
        elif project:
            path = f"projects/{project}/locations/{location or 'global'}/{path}"
        else:
            raise UsageError("A vertex model needs a project, and the credentials name none. Set GOOGLE_CLOUD_PROJECT.")
    return f"https://{_vertex_host(location or 'global')}", quote(path, safe="/@:"), headers


def _vertex_host(location: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]+", location):
        raise UsageError(f"{location!r} is not a Vertex location. Set GOOGLE_CLOUD_LOCATION to one such as us-east5.")
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if location == "global" else f"{location}-aiplatform.googleapis.com"


def _ollama(path: str, access: Access, body: JsonObject) -> Post:
    host = _first_set(access.base_url, *BASE_URL_VARIABLES["ollama"]) or "127.0.0.1"
    if "://" not in host:
        # Ollama's own rule: a bare host means plain HTTP on its usual port.
        bare = urlsplit(f"//127.0.0.1{host}" if host.startswith(":") else f"//{host}")
        host = f"http://{bare.netloc}{'' if re.search(r':[0-9]+$', bare.netloc) else ':11434'}{bare.path}"
    url = host.rstrip("/").removesuffix("/v1")
    return Post(f"{url}/{path}", _bearer(_key(access, url, "OLLAMA_API_KEY")), body)


def _embedded(access: Access, body: JsonObject) -> Post:
    """It runs in this process."""
    return Post("", {}, body)


def _like_openai(
    name: str, at: Callable[[str, Access, JsonObject], Post], own_models: str, *, may_sign_in: bool = False
) -> Iterator[Provider]:
    embeddings = functools.partial(at, "embeddings")
    for suffix, codec, path in (("", OPENAI_CHAT, "chat/completions"), ("-responses", OPENAI_RESPONSES, "responses")):
        address = functools.partial(at, path)
        yield Provider(name + suffix, codec, address, own_models, may_sign_in=may_sign_in, embeds_at=embeddings)


PROVIDERS = {
    provider.name: provider
    for provider in (
        *_like_openai("openai", _openai, _OPENAI_MODELS),
        # A deployment can have any name.
        *_like_openai("azure", _azure, "", may_sign_in=True),
        Provider("anthropic", ANTHROPIC, _anthropic, "claude"),
        Provider("gemini", GEMINI, _gemini, "gemini", embeds_at=_gemini),
        Provider(
            "bedrock",
            CONVERSE,
            functools.partial(_bedrock, "converse"),
            # Some of its other models accept a schema and ignore it.
            r"(?:[\w-]+\.)?anthropic\.",
            may_sign_in=True,
            signs=True,
            embeds_at=functools.partial(_bedrock, "invoke"),
        ),
        Provider(
            "vertex",
            GEMINI,
            _vertex_gemini,
            "gemini",
            may_sign_in=True,
            other=Provider("vertex", ANTHROPIC, _vertex_claude, "claude", may_sign_in=True),
            embeds_at=_vertex_gemini,
        ),
        Provider(
            "ollama",
            OPENAI_CHAT,
            functools.partial(_ollama, "v1/chat/completions"),
            free=True,
            # Its /v1/embeddings cannot be told not to cut a long text.
            embeds_at=functools.partial(_ollama, "api/embed"),
        ),
        Provider("local", OPENAI_CHAT, _embedded, free=True, embeds_at=_embedded),
    )
}
