"""The kinds of benchmark, by the name in their manifests."""

from collections.abc import Iterable, Mapping
from pkgutil import resolve_name
from typing import Any

from chartground.benchmarks.kind import Kind
from chartground.files.errors import InputError

KINDS = {
    "statements": "chartground.benchmarks.statements.kind:Statements",
    "prescribing": "chartground.benchmarks.prescribing.kind:Prescribing",
    "diagnosis": "chartground.benchmarks.diagnosis.kind:Diagnosis",
    "staging": "chartground.benchmarks.staging.kind:Staging",
    "updates": "chartground.benchmarks.updates.kind:Updates",
    "choice": "chartground.benchmarks.choice.kind:Choice",
    "rubric": "chartground.benchmarks.rubric.kind:Rubric",
}


def get_kind(
    name: str, settings: Mapping[str, Any] | None = None, variants: Iterable[str] = ()
) -> Kind[Any]:
    if name not in KINDS:
        raise InputError(
            f"This chartground knows no benchmark of kind '{name}' (it knows: {', '.join(KINDS)}). "
            "Upgrade chartground, or check the manifest."
        )
    kind: Kind[Any] = resolve_name(KINDS[name])(settings, variants)
    return kind
