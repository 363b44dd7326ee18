"""SEER-Bench's released file: `ID`, `query`, `answer` and `rationale`."""

import re
from pathlib import Path

from chartground.benchmarks.imports.entries import Entry, data_files, read_entries
from chartground.benchmarks.imports.imported import Imported
from chartground.benchmarks.items import Context
from chartground.benchmarks.staging.answers import parts_named, read_answer
from chartground.benchmarks.staging.item import StagingItem
from chartground.files.hashing import hash_value
from chartground.files.provenance import Source

_SOURCE = Source(role="cases", name="SEER-Bench (arXiv 2608.30405)", licence="CC BY-NC")
# The query holds both the case and its question.
_NO_VIGNETTE = Context.of("")
_BRACKETS = re.compile(r"\([^()]*\)")


def read_seer_bench(path: Path) -> Imported:
    files = data_files(path)
    items = [_item(entry) for file in files for entry in read_entries(file, ("query", "answer"))]
    return Imported(
        kind="staging",
        items=items,
        contexts=[_NO_VIGNETTE],
        source=_SOURCE,
        files=files,
        coverage={"keys_compared_as_text": sum(not item.asks for item in items)},
    )


def _item(entry: Entry) -> StagingItem:
    query, answer = entry.text("query"), entry.text("answer")
    # What a key adds in brackets explains it, and is not asked.
    asks = parts_named(_BRACKETS.sub(" ", answer)) or parts_named(answer)
    if "stage" in asks:
        # Beside a stage, categories that the query gives are only its reason.
        asks = tuple(part for part in asks if part == "stage" or part not in parts_named(query))
    if read_answer(answer, asks).answer is None:
        asks = ()
    if read_answer(answer, asks).answer is None:
        raise entry.error("the field 'answer' holds no words", "Fill it in, or remove the row.")
    identifier = entry.text("id", default="")
    return StagingItem.create(
        patient_id=identifier or hash_value(query),
        context_id=_NO_VIGNETTE.id,
        question=query,
        answer=answer,
        cancer_type=entry.text("cancer_type", default="") or None,
        asks=asks,
        evidence={"id": identifier, "rationale": entry.text("rationale", default="")},
    )
