import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chartground.knowledge.graph import Concept
from chartground.knowledge.mentions import MentionFinder, longest, normalise

NAMES = {
    "metoprolol": ["metoprolol", "Lopressor"],
    "blocker": ["beta-blocker"],
    "failure": ["heart failure", "CHF"],
    "congestive": ["congestive heart failure", "CHF"],
    "stenosis": ["aortic stenosis", "AS"],
    "leukemia": ["acute lymphoblastic leukemia", "ALL"],
    "crohn": ["Crohn's disease"],
    "meniere": ["Ménière disease"],
    "uti": ["urinary tract infection", "UTI"],
    "iron": ["iron"],
    "deficiency": ["iron deficiency"],
    "wort": ["St. John's wort"],
    "colitis": ["C diff"],
    "diabetes": ["diabetes mellitus type 2"],
    "antacid": ["Tums", "antacids"],
}
FINDER = MentionFinder(
    Concept(key, "drug", names[0], tuple(names[1:])) for key, names in NAMES.items()
)


def found(text, **options):
    return [(*each.concepts, text[each.start : each.end]) for each in FINDER.find(text, **options)]


@pytest.mark.parametrize(
    ("written", "concept"),
    [
        ("METOPROLOL", "metoprolol"),
        ("lopressor", "metoprolol"),
        ("meto-\nprolol", "metoprolol"),
        ("meto\u00adprolol", "metoprolol"),
        ("heart \r\n  failure", "failure"),
        ("Heart\nFailure", "failure"),
        ("heart\u00a0failure", "failure"),
        ("beta-\nblocker", "blocker"),
        ("beta-\nblockers", "blocker"),
        ("beta blockers", "blocker"),
        ("betablocker", "blocker"),
        ("Crohn\u2019s disease", "crohn"),
        ("Crohns disease", "crohn"),
        ("crohn disease", "crohn"),
        ("Meniere's disease", "meniere"),
        ("Me\u0301nie\u0300re disease", "meniere"),
        ("UTIs", "uti"),
        ("uti", "uti"),
        ("AS", "stenosis"),
        ("ALL", "leukemia"),
        ("St. John's Wort", "wort"),
        ("C. diff", "colitis"),
        ("diabetes mellitus, type 2", "diabetes"),
        ("antacid", "antacid"),
    ],
)
def test_a_name_is_found_as_it_was_written(written, concept):
    assert found(f"İt naïvely reads ({written}), here.") == [(concept, written)]


@pytest.mark.parametrize(
    "text",
    [
        "environment, ironic",
        "as needed, all day. As above. All well",
        "TAKE AS DIRECTED",
        "a normal heart. Failure to thrive",
        "lungs, heart, failure to thrive",
        "- heart\n- failure to thrive",
        "heart\n\nfailure to thrive",
        "heart ___ failure",
        "tum",
    ],
)
def test_parts_of_words_ordinary_words_and_neighbours_in_a_list_are_not_mentions(text):
    assert found(text) == []


def test_a_name_does_not_join_two_short_lines_of_a_list():
    assert found("Iron\nDeficiency of folate") == [("iron", "Iron")]


def test_the_longest_name_wins_unless_nested_names_are_asked_for():
    text = "congestive heart failure"
    assert found(text) == [("congestive", text)]
    assert found(text, nested=True) == [("congestive", text), ("failure", "heart failure")]


def test_a_shared_name_gives_every_concept_that_has_it():
    assert found("CHF") == [("congestive", "failure", "CHF")]


def test_a_graph_without_usable_names_finds_nothing():
    assert MentionFinder([Concept("x", "drug", "--")]).find("-- x") == []


PIECES = st.sampled_from(["heart", "failure", "congestive", "iron", " ", "\n", "-", "'s", "\0"])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(PIECES | st.text(max_size=2), max_size=15).map(" ".join))
def test_offsets_hold_whatever_surrounds_a_name(text):
    nested = FINDER.find(text, nested=True)
    assert FINDER.find(text) == longest(nested)
    for mention in nested:
        names = {normalise(name) for name in NAMES[mention.concepts[0]]}
        assert normalise(text[mention.start : mention.end]) in names
