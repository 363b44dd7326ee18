"""The one labelled example of stage 1. It is never one of the test split's."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from chartground.benchmarks.folder import Benchmark
from chartground.files.errors import InputError, first_problem
from chartground.files.hashing import hash_value, seeded_rank
from chartground.files.progress import log
from chartground.models.interface import Prompt

# The fields that say where an item lies, which an example need not have.
_BOOKKEEPING = {"id": "example", "patient_id": "", "context_id": "", "evidence": {}}


class Labelled(NamedTuple):
    item: Any
    prompt: Prompt


class HeldOut:
    """The test split's prompts and patients, known without a look at any key."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._prompts, self._patients = set(), set()
        for item in benchmark.iter_items("test"):
            prompt = benchmark.kind.prompt(item, benchmark.contexts[item.context_id])
            self._prompts.add(_fingerprint(prompt))
            self._patients.add(item.patient_id)

    def holds(self, example: Labelled) -> bool:
        patient = example.item.patient_id
        return patient in self._patients or _fingerprint(example.prompt) in self._prompts


def examples_from_train(benchmark: Benchmark, seed: int) -> Iterator[Labelled]:
    """The candidates, in an order that the seed decides."""
    held_out = HeldOut(benchmark)
    for item in sorted(benchmark.iter_items("train"), key=lambda item: seeded_rank(seed, item.id)):
        example = Labelled(item, benchmark.kind.prompt(item, benchmark.contexts[item.context_id]))
        if not held_out.holds(example):
            yield example


def read_example(path: Path, benchmark: Benchmark) -> Labelled:
    """A JSON object of an item's fields, with its chart as `context`, or as a `context_id`."""
    kind, fields = benchmark.kind, _read_object(path)
    context = _context(path, fields, benchmark)
    try:
        item = kind.item_type.model_validate(_BOOKKEEPING | fields)
    except ValidationError as error:
        model_fields = kind.item_type.model_fields.items()
        needed = [n for n, field in model_fields if field.is_required() and n not in _BOOKKEEPING]
        raise InputError(
            f"{path} is not a {kind.name} example ({first_problem(error)}). Give the fields "
            f"{', '.join(['context', *needed])}, as in the benchmark's item files."
        ) from None
    if unknown := sorted(fields.keys() - {"context", *kind.item_type.model_fields}):
        log.warning("%s has fields that are not used: %s.", path, ", ".join(unknown))
    example = Labelled(item, kind.prompt(item, context))
    if HeldOut(benchmark).holds(example) or _is_test_chart(context, benchmark):
        raise InputError(
            f"The example in {path} has a prompt, chart or patient of the test split, so its label "
            "would give a test answer away. Give a case from elsewhere."
        )
    answer = kind.read(item, kind.key(item)).answer
    if answer is None or not kind.is_right(item, answer):
        offered = ", ".join(kind.options(item))
        raise InputError(
            f"The example in {path} has an answer that this benchmark can't read. Spell it as the "
            f"benchmark's own items do{f' (one of {offered})' if offered else ''}."
        )
    return example


def _read_object(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_bytes())
        json.dumps(fields, ensure_ascii=False).encode()  # No tokenizer takes half a surrogate pair.
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}. Check --example.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not one JSON object ({error}). Give one example.") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not one JSON object. Give one example, in braces.")
    return fields


def _context(path: Path, fields: dict[str, Any], benchmark: Benchmark) -> str:
    context, context_id = fields.get("context"), fields.get("context_id")
    if isinstance(context, str):
        return context
    if context is None and isinstance(context_id, str) and context_id in benchmark.contexts:
        return benchmark.contexts[context_id]
    if context is None and context_id is None and "question" in fields:
        return ""  # The question holds the whole case.
    raise InputError(
        f'{path} has no chart. Give its text as "context", or give a "context_id" '
        f"of {benchmark.path}."
    )


def _is_test_chart(context: str, benchmark: Benchmark) -> bool:
    """A text that several patients share is an instruction, and no patient's chart."""
    owners = {
        item.patient_id
        for item in benchmark.iter_items("test")
        if _words(benchmark.contexts[item.context_id]) == _words(context)
    }
    return bool(context.strip()) and len(owners) == 1


def _fingerprint(prompt: Prompt) -> str:
    return hash_value([_words(message.content) for message in prompt.messages], length=32)


def _words(text: str) -> list[str]:
    return text.casefold().split()
