"""A scripted generator, critic and validator for the prescribing benchmark."""

import json

_STAGE_BY_FIELD = {
    '{"facts"': "chain",
    "<sound, invented": "critic",
    '{"belief"': "perturbation",
    "<wrong or acceptable>": "wrongness",
    '{"wrong"': "difficulty",
}
APPROVALS = {
    "critic": {"reason": "It holds.", "verdict": "sound"},
    "wrongness": {"reason": "The record rules it out.", "verdict": "wrong"},
    "difficulty": {"wrong": "unknown"},
}


def question_of(call):
    """What was first asked, also where this call is a correction."""
    return call.body["messages"][0]["content"]


def stage_of(call):
    (stage,) = (stage for field, stage in _STAGE_BY_FIELD.items() if field in question_of(call))
    return stage


def by_stage(**replies):
    """A server's script. A stage's reply is JSON, text, or a function of the question to either."""

    def script(call):
        reply = (APPROVALS | replies)[stage_of(call)]
        if callable(reply):
            reply = reply(question_of(call))
        return json.dumps(reply) if isinstance(reply, dict) else reply

    return script
