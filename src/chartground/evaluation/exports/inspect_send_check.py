"""The send check, for a model that Inspect has made."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from httpx2 import URL
from inspect_ai.model import Model, ModelName

from chartground.models.send_check import SendCheck, SendRefused, configured_proxy

_IN_THIS_PROCESS = ("hf", "mockllm")
_CLIENT_ERRORS = {"openai": "openai:OpenAIError", "anthropic": "anthropic:AnthropicError"}


def guard(model: Model, check: SendCheck, allow_providers: Sequence[str]) -> None:
    """Check where the model is now, and each request that its client makes from now on."""
    provider = ModelName(model).api
    if not check.restricted or provider in _IN_THIS_PROCESS:
        return
    client: Any = getattr(model.api, "client", None)
    package = type(client).__module__.partition(".")[0]
    if package not in _CLIENT_ERRORS:
        if provider not in allow_providers:
            raise SendRefused(
                f"Inspect's provider '{provider}', whose destination chartground can't see",
                f"-T allow_provider={provider}",
            )
        return
    checkpoint = _Checkpoint(check, client._client, resolve_name(_CLIENT_ERRORS[package]))
    checkpoint.require(URL(str(client.base_url)), redirected=False)
    hooks = client._client.event_hooks["request"]
    if checkpoint not in hooks:
        hooks.append(checkpoint)


@dataclass(frozen=True)
class _Checkpoint:
    """A request hook, which httpx calls for each hop of a redirect too."""

    check: SendCheck
    http: Any
    client_error: type[Exception]

    async def __call__(self, request: Any) -> None:
        try:
            self.require(URL(str(request.url)), redirected=True)
        except SendRefused as refusal:
            # A client takes any error but its own for a lost connection, which Inspect retries.
            raise self.client_error(str(refusal)) from None

    def require(self, url: URL, *, redirected: bool) -> None:
        # Inspect's clients proxy loopback too, so the client itself is asked which way it goes.
        direct = self.http._transport_for_url(url) is self.http._transport
        proxy = None if direct else configured_proxy(url.scheme)
        if not direct and proxy is None:
            raise SendRefused("a proxy whose address chartground can't see", "it in HTTPS_PROXY")
        self.check.require(url, proxy, redirected=redirected)
