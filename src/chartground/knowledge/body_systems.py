"""Where in medicine a diagnosis code lies: its ICD chapter, and the fields that it reaches into."""

from functools import cache

from chartground.records.admission import Code

# Symptoms, injuries and circumstances. Whatever treats their cause can be said to treat them.
UNSPECIFIC = "symptoms and circumstances"

# For each field, the ranges of ICD-10-CM and of ICD-9-CM categories. The chapter comes first.
# The ranges after it are model-labelled: they lie in other chapters, but are managed with this
# field's treatments. They can only make the builder call fewer statements false.
_FIELDS = {
    "infection": (
        "A00-B99 G00-G08 I33-I33 J00-J22 J44-J44 J69-J69 J85-J86 K35-K37 K57-K57 K61-K61 K65-K65 "
        "K81-K81 K83-K83 L00-L08 L89-L89 L97-L97 M00-M01 M86-M86 N10-N12 N30-N30 N39-N39 D70-D70",
        "001-139 320-326 421-421 460-466 480-488 491-491 507-507 510-510 513-513 540-542 562-562 "
        "566-567 575-576 590-590 595-595 599-599 680-686 707-707 711-711 730-730",
    ),
    "cancer": ("C00-D49", "140-239"),
    "blood": ("D50-D89", "279-289"),
    "endocrine and metabolic": ("E00-E89 N17-N19", "240-279 584-586"),
    "mental health": ("F00-F99 G30-G31 G47-G47 G92-G93", "290-319 327-327 331-331 348-349"),
    "nervous system": ("G00-G99 I60-I69", "320-359 430-438"),
    "eye and ear": ("H00-H95", "360-389"),
    "circulation": ("I00-I99 G45-G46 N17-N19 J81-J81 J90-J91", "390-459 584-586 511-511 514-514"),
    "respiratory": ("J00-J99 I26-I27", "460-519 415-416"),
    "digestive": ("K00-K95 B15-B19 I85-I85", "520-579 070-070 456-456"),
    "skin": ("L00-L99", "680-709"),
    "musculoskeletal": ("M00-M99", "710-739 274-274"),
    "genitourinary": ("N00-N99 I12-I13", "580-629 403-404"),
    "pregnancy and birth": ("O00-P96", "630-679 760-779"),
    "congenital": ("Q00-Q99", "740-759"),
    UNSPECIFIC: ("R00-Z99 G89-G89", "780-999 338-338 E00-E99 V00-V99"),
}
_COLUMN = {"ICD10CM": 0, "ICD9CM": 1}


@cache
def fields_of(code: Code) -> frozenset[str]:
    if code.system not in _COLUMN:
        return frozenset()
    category = code.value[:3]
    size = len(category)
    return frozenset(
        field
        for field, columns in _FIELDS.items()
        for span in columns[_COLUMN[code.system]].split()
        if span[:size] <= _within_ranges(category) <= span[4 : 4 + size]
    )


def _within_ranges(category: str) -> str:
    # Categories such as C4A, M1A and O9A sort after the digits, but belong to the same decade.
    return category[:2] + "9" if category[2:].isalpha() else category
