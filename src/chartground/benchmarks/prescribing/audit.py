"""Does a prompt tell the future, and can the key be guessed without reading the record?"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from chartground.benchmarks.checks import Check
from chartground.benchmarks.folder import Benchmark
from chartground.benchmarks.items import SPLITS
from chartground.benchmarks.prescribing.evidence import locate
from chartground.benchmarks.prescribing.item import PrescribingItem
from chartground.benchmarks.prescribing.probes import ranking_probe
from chartground.benchmarks.prescribing.profile import ALLERGIES, HOME_MEDICATIONS
from chartground.benchmarks.prescribing.timeline import CUT, LINE
from chartground.benchmarks.probes import Case

AUC_LIMIT = 0.60
FIRE_RATE_LIMIT = 0.05
# Below this many real orders, one exception would be a high rate.
_FEWEST_ORDERS = 20
_UNDATED = ("Patient: ", ALLERGIES, HOME_MEDICATIONS, CUT)

Features = Callable[[PrescribingItem, str], Mapping[str, float]]


def checks(benchmark: Benchmark) -> list[Check]:
    items = [item for split in SPLITS for item in benchmark.items(split)]
    return [
        _future_information(items, benchmark.contexts),
        _citations(items, benchmark.contexts),
        _probe("options_only", "only the options", items, _option_features),
        _probe("ordered_earlier", "only whether a drug was ordered earlier", items, _is_repeat),
        _probe(
            "ordered_in_last_day",
            "only whether a drug was ordered in the last day",
            items,
            _is_recent,
            limited=False,
        ),
        _rules_on_real_orders(benchmark.manifest.coverage.get("rules")),
    ]


def _future_information(items: Sequence[PrescribingItem], contexts: Mapping[str, str]) -> Check:
    leaks = [item.id for item in items if _tells_the_future(item, contexts[item.context_id])]
    return Check(
        name="future_information",
        status="fail" if leaks else "pass",
        summary=f"{len(leaks)} of {len(items)} histories have a line that is undated, or is not "
        "from before the question's time.",
        examples=leaks[:5],
        figures={"leaks": len(leaks), "total": len(items)},
    )


def _tells_the_future(item: PrescribingItem, history: str) -> bool:
    now = tuple(map(int, re.findall(r"-?\d+", item.clock)))
    for line in filter(None, history.split("\n")):
        dated = LINE.match(line)
        if tuple(map(int, dated.group(1, 2, 3))) >= now if dated else not line.startswith(_UNDATED):
            return True
    return bool(item.evidence.get("newest_event", "") >= item.time)


def _citations(items: Sequence[PrescribingItem], contexts: Mapping[str, str]) -> Check:
    found = Counter(
        locate(contexts[item.context_id], observation) is not None
        for item in items
        for distractor in item.distractors.values()
        for observation in distractor.get("cited", ())
    )
    return Check(
        name="citations",
        status="fail" if found[False] else "pass",
        summary=f"{found[False]} of {found.total()} cited observations are not in their prompt.",
        figures={"missing": found[False], "total": found.total()},
    )


def _option_features(item: PrescribingItem, letter: str) -> dict[str, float]:
    option = item.by_letter[letter]
    word = option.drug.casefold().partition(" ")[0]
    alike = sum(other.drug.casefold().startswith(word) for other in item.options)
    parts = {
        "order": option,
        "drug": option.drug,
        "word": word,
        "dose": option.dose,
        "route": option.route,
        "letter": letter,
        "options": len(item.options),
        "alike": alike,
    }
    return {f"{name}={value}": 1.0 for name, value in parts.items()}


def _is_repeat(item: PrescribingItem, letter: str) -> dict[str, float]:
    return {"earlier": float(letter in item.ordered_earlier)}


def _is_recent(item: PrescribingItem, letter: str) -> dict[str, float]:
    return {"recent": float(letter in item.evidence.get("ordered_in_last_day", ()))}


def _probe(
    name: str,
    sees: str,
    items: Sequence[PrescribingItem],
    features: Features,
    *,
    limited: bool = True,
) -> Check:
    cases = [
        Case(item.patient_id, features(item, letter), "right" if letter in item.answer else "wrong")
        for item in items
        for letter in item.by_letter
    ]
    score = ranking_probe(cases, "right")
    if score is None:
        summary = f"There are too few patients for a probe that sees {sees}."
        return Check(name=name, status="note", summary=summary)
    # On a few patients, chance alone can pass the limit.
    fails = score.value > AUC_LIMIT and score.low > score.chance
    is_note = not limited or (score.value > AUC_LIMIT and not fails)
    return Check(
        name=name,
        status="note" if is_note else "fail" if fails else "pass",
        summary=f"A probe that sees {sees} has an AUC of {score.value:.3f} ({score.low:.3f} to "
        f"{score.high:.3f})." + f" The limit is {AUC_LIMIT:.2f}." * limited,
        figures={"auc": score.value, "low": score.low, "high": score.high},
    )


def _rules_on_real_orders(rules: Any) -> Check:
    often = [
        name
        for name, each in (rules or {}).items()
        if each["real_orders"] >= _FEWEST_ORDERS and each["fire_rate"] > FIRE_RATE_LIMIT
    ]
    advice = f": {', '.join(often)}. Build again with --without-rule for each" if often else ""
    return Check(
        name="rules_on_real_orders",
        status="note" if often else "pass",
        summary=f"{len(often)} rules forbid over {FIRE_RATE_LIMIT:.0%} of the real orders of "
        f"their drugs{advice}.",
        figures={"rules": len(often)},
    )
