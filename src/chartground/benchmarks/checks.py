"""The findings of the audit."""

from typing import Literal

from pydantic import BaseModel, JsonValue

from chartground.files.provenance import Source


class Check(BaseModel, frozen=True):
    """`note` marks a figure that is worth knowing but can't fail the audit."""

    name: str
    status: Literal["pass", "fail", "note"]
    # It goes on the data card, so text from the records belongs in `examples`.
    summary: str
    examples: list[str] = []
    figures: dict[str, JsonValue] = {}


class Audit(BaseModel, frozen=True):
    passed: bool
    sources: list[Source]
    checks: list[Check]
