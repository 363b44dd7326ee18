"""Diagnoses outside any list: whether a phrase is one, its normal form, and when two agree."""

import re
from functools import cache

from chartground.benchmarks.diagnosis.words import is_same_word, spelt_words
from chartground.knowledge.mentions import MentionFinder
from chartground.knowledge.sources import starter_graph
from chartground.knowledge.spelling import normalise

_MOST_WORDS = 14
_MOST_QUALIFIERS = 3
_BRACKETED = re.compile(r"\(([^()]*)\)")
# Words of a sentence, which no name of a disease has.
_PROSE = frozenset(
    """
    i you he she it we they her his their my your this that these those there here who what which
    why how when where is are was were be been am has have had do does did can cannot could will
    would should may might must if because given based patient history presents presented
    presenting shows showed reports let please sorry yes ok okay answer question diagnosis
    diagnoses differential findings reasoning explanation assistant user none unknown unclear
    sure certainly hello
    """.split()  # noqa: SIM905
)
# Signs and symptoms, which an answer often recites before its diagnosis.
_FINDING = re.compile(
    r"\b(?:pain|fever|nausea|vomiting|diarrhea|cough|headache|tenderness|edema"
    r"|leukocytosis|neutrophilia|anorexia|tachycardia|inflammation)\Z"
)
_DISEASE_WORD = re.compile(
    r"\w(?:itis|osis|iasis|oma|emia|pathy|algia|plasia|cele|rrhage)\b"
    r"|\b(?:disease|syndrome|disorder|infection|cancer|tumor|mass|ulcer|abscess|obstruction|colic"
    r"|failure|infarction|ischemia|perforation|rupture|torsion|hernia|cyst|pseudocyst|\w*stone"
    r"|pregnancy|volvulus|intussusception|poisoning|injury|fracture|aneurysm|dissection|bleeding"
    r"|deficiency|insufficiency|dyspepsia|embolism|stroke|malignancy|neoplasm|flu"
    r"|illness|diverticulum)s?\b"
)
_UNIMPORTANT = frozenset({"the", "of", "an", "in", "at", "its"})
_GENERIC = frozenset({"disease", "syndrome", "disorder", "infection"})
_REVERSING = frozenset({"non", "pseudo"})
# Model-labelled.
_EQUIVALENT = {
    "renal": "kidney",
    "hepatic": "liver",
    "cardiac": "heart",
    "pulmonary": "lung",
    "gastric": "stomach",
    "pancreatic": "pancreas",
    "ovarian": "ovary",
    "uterine": "uterus",
    "aortic": "aorta",
    "testicular": "testis",
    "neoplasm": "tumor",
    "carcinoma": "cancer",
    "myelogenous": "myeloid",
    "ruptured": "rupture",
    "perforated": "perforation",
    "herniated": "herniation",
    "disk": "disc",
}


def normal_form(diagnosis: str) -> str:
    """Lower case, without punctuation, accents or what stands in brackets."""
    return normalise(_BRACKETED.sub(" ", diagnosis)) or normalise(diagnosis)


def other_names(diagnosis: str) -> list[str]:
    """The names in "chronic kidney disease (CKD)". Brackets in lower case only add a detail."""
    short = [name for name in _BRACKETED.findall(diagnosis) if name.isupper() and len(name) > 2]
    return [_BRACKETED.sub(" ", diagnosis).strip() or diagnosis, *short]


def is_noun_phrase(phrase: str) -> bool:
    words = phrase.split()
    # "I" is a numeral in "type I".
    prose = [word for word in phrase.replace("type i", "type").split() if word in _PROSE]
    has_a_word = any(len(word) > 2 and word[:3].isalpha() for word in words)
    return (
        has_a_word and len(words) <= _MOST_WORDS and not prose and len(set(words)) > len(words) / 2
    )


def is_finding(phrase: str) -> bool:
    return bool(_FINDING.search(phrase))


def sounds_like_disease(phrase: str) -> bool:
    return bool(_DISEASE_WORD.search(" ".join(spelt_words(phrase))) or _conditions().find(phrase))


def is_same_diagnosis(answer: str, key: str) -> bool:
    """Whether an answer says all that the key says, and at most qualifies it further."""
    given = _terms(answer)
    return any(
        _covers(given, _terms(name)) or answer == _initials(name) for name in other_names(key)
    )


def _terms(diagnosis: str) -> list[str]:
    words = spelt_words(diagnosis)
    return [_EQUIVALENT.get(word, word) for word in words if word not in _UNIMPORTANT]


def _covers(given: list[str], wanted: list[str]) -> bool:
    if not given or not wanted:
        return False
    if "".join(given) == "".join(wanted):
        return True
    if len(given) == 1 and len(wanted) == 2 and wanted[1] in _GENERIC:
        return is_same_word(given[0], wanted[0])
    if not all(any(is_same_word(word, term) for word in given) for term in wanted):
        return False
    extra = [word for word in given if not any(is_same_word(word, term) for term in wanted)]
    # "Pneumonia vaccine" is about something else, but "hemophilia A" is a kind of hemophilia.
    other_subject = given[-1] in extra and len(given[-1]) > 1 and given[-1] not in _GENERIC
    qualifiers = [word for word in extra if word not in _GENERIC]
    return not (
        other_subject
        or len(extra) > _MOST_QUALIFIERS
        or _REVERSING.intersection(extra)
        or sounds_like_disease(" ".join(qualifiers))
    )


def _initials(name: str) -> str | None:
    """Two letters stand for too many things."""
    words = [word for word in normalise(name).split() if word not in _UNIMPORTANT]
    return "".join(word[0] for word in words) if len(words) > 2 else None


@cache
def _conditions() -> MentionFinder:
    concepts = starter_graph().concepts.values()
    return MentionFinder(concept for concept in concepts if concept.kind == "condition")
