"""Ask a served model a few things, and stand in for the network."""

import json

import httpx2

from chartground.models.interface import Message, ModelOptions, Prompt, Request
from chartground.models.load import load_model
from chartground.models.served import transport
from tests.support.server import anthropic_message, completion


def request(text, group=None):
    return Request(text, group or text, Prompt((Message("user", text),)))


def ask(spec, *texts, sensitivity="open", **options):
    """The reply to each text, in the order of the texts."""
    model = load_model(spec, ModelOptions(**options), sensitivity=sensitivity)
    replies = {reply.id: reply for reply in model.answer(map(request, texts), "generate")}
    return [replies[text] for text in texts]


class FakeNetwork:
    """Takes the place of every connection, so that a test can name any host and reach none."""

    def __init__(self, monkeypatch):
        self.requests, self.proxies, self.redirects = [], [], {}
        monkeypatch.setattr(transport, "connect", self._connect)

    @property
    def hosts(self):
        return [sent.url.host for sent in self.requests]

    def _connect(self, scheme, proxy):
        self.proxies.append(proxy and proxy.host)
        return httpx2.MockTransport(self.handle)

    def handle(self, sent):
        self.requests.append(sent)
        if target := self.redirects.get(sent.url.netloc.decode()):
            return httpx2.Response(307, headers={"Location": target})
        assert json.loads(sent.content)["messages"]
        reply = anthropic_message("Q1") if "/messages" in sent.url.path else completion("Q1")
        return httpx2.Response(200, json=reply.body)
