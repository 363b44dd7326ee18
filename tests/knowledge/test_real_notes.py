"""Sections, mentions and assertions on real clinic notes and on the sample hospital's."""

import re
from collections import Counter

import pytest

from chartground.files.tables import read_rows
from chartground.knowledge.assertion import assertions
from chartground.knowledge.mentions import MentionFinder
from chartground.knowledge.sources import starter_graph
from chartground.records.notes.sections import (
    ALL_SECTIONS,
    DEFAULT_SECTIONS,
    select_sections,
    split_sections,
)
from chartground.records.sample import sample_stays


@pytest.fixture(scope="module")
def finder():
    return MentionFinder(starter_graph().concepts.values())


@pytest.fixture(scope="module")
def clinic_notes(shared_data):
    return [row["note"] for row in read_rows(shared_data / "aci-bench" / "valid.csv", ["note"])]


def test_every_clinic_note_starts_with_a_known_heading_and_has_a_context(clinic_notes):
    assert len(clinic_notes) == 20
    for note in clinic_notes:
        names = [section.name for section in split_sections(note)]
        assert names[0] in ("chief_complaint", "history_of_present_illness")
        assert {"physical_exam", "assessment_and_plan"} <= set(names)
        assert select_sections(note, DEFAULT_SECTIONS)


def test_in_clinic_notes_what_is_denied_is_negated_and_what_is_endorsed_is_affirmed(
    clinic_notes, finder
):
    seen = Counter()
    for note in clinic_notes:
        mentions = finder.find(note)
        for mention, assertion in zip(mentions, assertions(note, mentions), strict=True):
            if verb := re.search(r"(?i:(denies|endorses))[\w ,]*$", note[: mention.start][-80:]):
                seen[verb[1].lower(), assertion] += 1
    assert set(seen) == {("denies", "negated"), ("endorses", "affirmed")}
    assert seen.total() >= 30


def test_the_sample_hospitals_traps_are_never_affirmed_and_its_facts_are(finder):
    concepts, statuses = starter_graph().concepts, set()
    for stay in sample_stays(admissions=60):
        text = select_sections(stay.note, ALL_SECTIONS)
        mentions = finder.find(text)
        affirmed = {
            concepts[concept].name
            for mention, assertion in zip(mentions, assertions(text, mentions), strict=True)
            if assertion == "affirmed"
            for concept in mention.concepts
        }
        facts = {each.name for each in stay.mentions if each.status == "affirmed"}
        assert affirmed & {each.name for each in stay.mentions} == facts
        statuses.update(each.status for each in stay.mentions)
    assert statuses == {"affirmed", "negated", "allergy", "considered", "relative"}
