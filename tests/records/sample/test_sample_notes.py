from collections import defaultdict

from chartground.knowledge.mentions import MentionFinder
from chartground.knowledge.sources import starter_graph
from chartground.records.notes.sections import DEFAULT_SECTIONS, select_sections, split_sections
from chartground.records.sample import sample_stays
from chartground.records.sample.catalogue import catalogue


def unwrapped(text):
    return " ".join(text.lower().split())


def test_the_default_sections_hold_every_kind_of_trap(truths):
    mentions = [mention for truth in truths for mention in truth.mentions]
    assert {(m.kind, m.status) for m in mentions if m.section in DEFAULT_SECTIONS} == {
        *(
            ("drug", status)
            for status in ("affirmed", "negated", "allergy", "considered", "relative")
        ),
        *(("condition", status) for status in ("affirmed", "negated", "relative")),
        *(("procedure", status) for status in ("affirmed", "considered")),
    }
    unwritten = {name for t in truths for name in t.ordered - {m.name for m in t.mentions}}
    assert {"heparin", "metformin"} <= unwritten


def test_a_trap_is_never_also_true_of_the_patient(truths):
    for truth in truths:
        traps = {mention.name for mention in truth.mentions if mention.status != "affirmed"}
        assert not traps & (truth.ordered | truth.affirmed(catalogue().headings))
        drugs = {m.name for m in truth.mentions if m.kind == "drug" and m.status == "affirmed"}
        assert drugs <= truth.ordered


def test_each_mention_stands_in_the_section_that_it_names(truths):
    for truth in truths:
        sections = defaultdict(str)
        for section in split_sections(truth.note):
            sections[section.name] += unwrapped(section.text)
        for mention in truth.mentions:
            assert unwrapped(mention.written) in sections[mention.section]


def test_the_prose_names_nothing_in_the_catalogue_beyond_the_recorded_mentions(truths):
    entries = catalogue()
    names = {*entries.conditions, *entries.drugs, *entries.procedures}
    graph = starter_graph()
    finder = MentionFinder(graph.concepts.values())
    for truth in (*truths, *sample_stays(admissions=20, full_size=True)):
        found = {graph.concepts[c].name for m in finder.find(truth.note) for c in m.concepts}
        assert found & names == {mention.name for mention in truth.mentions}


def test_notes_are_wrapped_and_their_headings_mangled(truths):
    lines = {line for truth in truths for line in truth.note.splitlines()}
    assert max(map(len, lines)) == 70
    assert {"___ of Present Illness:", "HPI:", "Physical ___:", "BRIEF HOSPITAL COURSE:"} <= lines
    assert any("Past Medical History:" not in truth.note for truth in truths)
    assert any(
        mention.written.lower() not in truth.note.lower()
        for truth in truths
        for mention in truth.mentions
    )


def test_the_default_sections_are_short_enough_to_train_on_a_laptop(truths):
    lengths = [len(select_sections(truth.note, DEFAULT_SECTIONS)) for truth in truths]
    assert sum(lengths) / len(lengths) < 1100
