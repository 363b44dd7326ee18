"""Tell a substance that was measured from one that was given."""

import re

from chartground.knowledge.mentions import Mention

# Drugs that are also lab tests. After any other name a number is a dose, a stage or a year.
_ANALYTES = frozenset(
    """
    acetaminophen|albumin|amylase|b12|bicarb|bicarbonate|ca|calcium|carbamazepine|chloride|copper
    |cortisol|cyclosporine|digoxin|dilantin|ethanol|fibrinogen|folate|gentamicin|glucose|iron|k
    |lactate|lipase|lithium|magnesium|mg|o2|oxygen|phenobarbital|phenytoin|phos|phosphate
    |phosphorus|potassium|salicylate|sirolimus|sodium|t4|tacro|tacrolimus|testosterone
    |theophylline|thiamine|thyroxine|tobramycin|valproate|valproic acid|vanc|vanco|vancomycin
    |vitamin b12|vitamin d|zinc""".replace("\n    ", "").split("|")
)
_DOSE_UNIT = r"%|(?:mg|mcg|gm?|grams?|meq|mmol|units?|i?u|m?l|liters?|tab\w*|cap\w*|days?|weeks?)\b"
_LINKS = r"(?:\s+(?:was|were|is|are|of|at|to|from|remained|also|still|\w+ly))*"
_RESULT = re.compile(
    rf"""(?!\s*\n\s*\d+[.)]\s){_LINKS}(?:
        [\s:=<>-]++\d[\d.,-]*+(?!\s*(?:{_DOSE_UNIT})(?!/d?l\b))
      | \s+(?:low|high|normal|elevated|wnl|within\s+normal|(?:re)?checked|sent|drawn|monitored
          |trended|peaked|rose|fell|undetectable|(?:sub|supra)?therapeutic|studies|panel
          |sat|sats|saturations?|deficiency)\b(?![\s-]+dose)
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_TESTED = re.compile(
    r"\b(?:low|high|normal|elevated|rising|serum|plasma|blood|urine|ionized|corrected|fasting"
    r"|(?:re)?check(?:ed)?)[\s-]+$",
    re.IGNORECASE,
)


def is_lab_value(text: str, mention: Mention) -> bool:
    """True for "potassium was 5.8" and "low magnesium", but not for "potassium 40 mEq"."""
    _, start, end = mention
    if " ".join(text[start:end].lower().split()) not in _ANALYTES:
        return False
    return bool(_RESULT.match(text, end) or _TESTED.search(text, max(start - 20, 0), start))
