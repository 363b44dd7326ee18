"""Tell a treatment from the fluid, bag or flush that comes with one."""

import re
from functools import lru_cache

_LINE_CARE = re.compile(
    r"\b(flush(?![ -]free)|(hep-?)?lock|dwell|priming|catheter clearance)\b", re.IGNORECASE
)
_LINE_CARE_ROUTES = frozenset({"DWELL", "LOCK", "FLUSH"})
_CARRIER = re.compile(
    r"""\b(sodium\ chloride|nacl|(normal\ )?saline|dextrose|(sterile\ )?water|sw|ns|lr
    |d\d+(w|ns|lr)?|\d/\dns|lactated\ ringer'?s?|ringer'?s\ lactate|plasma-?lyte(\ a)?
    |iso-?osmotic|isotonic|diluent|sol(utio)?n|bag|vial|syringe|cassette)\b""",
    re.VERBOSE,
)
_PACKAGING = re.compile(
    r"\b(mini|plus|excel|viaflo|cadd|yellow|blue|chemo|for|in|and|iv|injection|ml)\b|[\W\d]"
)
_STRENGTH = re.compile(r"(\d*\.?\d+) ?%")
# At these strengths, salt and sugar are the treatment.
_HYPERTONIC_SALINE, _CONCENTRATED_DEXTROSE = 2.0, 20.0
# By these routes too: salt tablets, nasal spray, nebulised saline.
_ROUTES_WITHOUT_CARRIER = re.compile(r"PO|NG|ORAL|NU|NAS|NEB|IH|EYE")


@lru_cache(maxsize=1 << 16)
def is_treatment(drug: str, drug_type: str, route: str) -> bool:
    """False for BASE rows, and for flushes, locks and bare diluents however they are typed."""
    if drug_type.upper() == "BASE":
        return False
    if _LINE_CARE.search(drug) or route.upper() in _LINE_CARE_ROUTES:
        return False
    return not _is_bare_carrier(drug.lower(), route.upper())


def _is_bare_carrier(name: str, route: str) -> bool:
    rest, carriers = _CARRIER.subn(" ", name)
    if not carriers or _PACKAGING.sub("", rest):
        return False
    if _ROUTES_WITHOUT_CARRIER.search(route) and re.search("chloride|nacl|saline|dextrose", name):
        return False
    strengths = _STRENGTH.findall(name) + re.findall(r"\bd(\d+)", name)
    is_sugar = re.search(r"dextrose|\bd\d", name)
    limit = _CONCENTRATED_DEXTROSE if is_sugar else _HYPERTONIC_SALINE
    return all(float(strength) < limit for strength in strengths)
