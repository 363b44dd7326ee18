"""The kinds of benchmark, by the name in their manifests."""

from pkgutil import resolve_name
from typing import Any

from chartground.benchmarks.kind import Kind
from chartground.files.errors import InputError

KINDS = {
    "statements": "chartground.benchmarks.statements.kind:Statements",
}


def get_kind(name: str) -> Kind[Any]:
    if name not in KINDS:
        raise InputError(
            f"This chartground knows no benchmark of kind '{name}' (it knows: {', '.join(KINDS)}). "
            "Upgrade chartground, or check the manifest."
        )
    kind: Kind[Any] = resolve_name(KINDS[name])()
    return kind
