from collections import Counter, defaultdict

import pytest

from chartground.knowledge.mentions import MentionFinder
from chartground.knowledge.sources import starter_graph
from chartground.records.sample.catalogue import catalogue
from chartground.records.sample.events import draw_labs
from chartground.records.sample.patients import draw_stays


@pytest.fixture(scope="module")
def stays():
    return [stay for index in range(2500) for stay in draw_stays(index, 0, full_size=False)]


@pytest.fixture(scope="module")
def graph():
    return starter_graph()


@pytest.fixture(scope="module")
def concepts(graph):
    return {concept.name: concept for concept in graph.concepts.values()}


def choices_for(condition):
    parts = [condition, condition.presentation] if condition.presentation else [condition]
    return [choice for part in parts for choice in (*part.treatments, *part.procedures)]


def test_everything_in_the_catalogue_occurs(stays):
    entries = catalogue()
    assert {p.condition.name for stay in stays for p in stay.problems} == set(entries.conditions)
    assert {drug.name for stay in stays for drug in stay.drugs} == set(entries.drugs)
    only_full_size = {"arterial catheterization"}
    done = {procedure.name for stay in stays for procedure in stay.procedures}
    assert done | only_full_size == set(entries.procedures)


def test_the_catalogue_refers_only_to_its_own_entries():
    entries = catalogue()
    avoidable = {*entries.drugs, *(drug.family for drug in entries.drugs.values())}
    for condition in entries.conditions.values():
        assert set(condition.avoid) <= avoidable
        assert set(condition.labs) <= set(entries.labs)
        if condition.presentation:
            assert set(condition.presentation.labs) <= set(entries.labs)


def test_conditions_fit_the_patient_and_chronic_ones_persist(stays):
    for stay in stays:
        conditions = [problem.condition for problem in stay.problems]
        assert all(c.fits(stay.patient.anchor_age, stay.patient.sex) for c in conditions)
        assert len({condition.group for condition in conditions}) == len(conditions)
        chronic = {problem.condition.name for problem in stay.patient.chronic}
        assert {c.name for c in conditions if c.prevalence} == chronic
        assert {c.needs for c in conditions if c.needs} <= chronic


def test_no_patient_gets_their_allergen_or_two_drugs_of_a_family(stays):
    assert any(stay.patient.allergy for stay in stays)
    for stay in stays:
        drugs = [*stay.drugs, stay.patient.allergy] if stay.patient.allergy else stay.drugs
        assert len({drug.family for drug in drugs}) == len(drugs)


def test_no_patient_gets_a_drug_that_the_starter_graph_forbids(stays, graph, concepts):
    pairs = {(d.name, p.condition.name) for s in stays for d in s.drugs for p in s.problems}
    forbidden = {
        (drug, condition)
        for drug, condition in pairs
        for ancestor in graph.lineage(concepts[drug].id)
        for edge in graph.links(ancestor)
        if edge.relation == "contraindicated_in"
        and edge.object in graph.lineage(concepts[condition].id)
    }
    assert not forbidden


def test_only_insulin_in_type_1_diabetes_is_given_to_all_who_could_have_it(stays):
    given = defaultdict(set)
    for stay in stays:
        names = {each.name for each in (*stay.drugs, *stay.procedures)}
        for problem in stay.problems:
            for choice in choices_for(problem.condition):
                for option in choice.options:
                    given[problem.condition.name, option].add(option in names)
    assert {pair for pair, outcomes in given.items() if len(outcomes) == 1} == {
        ("type 1 diabetes", "insulin"),
        ("diabetic ketoacidosis", "insulin"),
    }


def test_unrelated_conditions_are_independent(stays):
    names = [{p.condition.name for p in s.patient.chronic} for s in stays if s.number == 1]
    counts = Counter(("depression" in had, "hypothyroidism" in had) for had in names)
    rate = {sad: counts[sad, True] / (counts[sad, True] + counts[sad, False]) for sad in (0, 1)}
    assert rate[1] == pytest.approx(rate[0], abs=0.05)


def test_an_acute_result_is_abnormal_on_arrival_and_recovers(stays):
    stay = next(stay for stay in stays if stay.problems[0].condition.name == "acute pancreatitis")
    first, last = (
        next(float(value) for test, value in draw.values if test.name == "Lipase")
        for draw in draw_labs(stay)
    )
    assert last <= catalogue().labs["Lipase"].high < first / 3


def test_every_code_and_spelling_links_to_the_starter_graph(graph, concepts):
    entries, finder = catalogue(), MentionFinder(graph.concepts.values())
    unlinked = []
    for entry in (*entries.conditions.values(), *entries.procedures.values()):
        known = tuple(code.value for code in concepts[entry.name].codes)
        flare = getattr(entry, "presentation", None) or entry
        billed = [each.billed(version) for each in (entry, flare) for version in (9, 10)]
        unlinked += [each for each in billed if each and not each.code.startswith(known)]
    for entry in (
        *entries.conditions.values(),
        *entries.procedures.values(),
        *entries.drugs.values(),
    ):
        for spelling in (*entry.aliases, *getattr(entry, "ordered_as", ())):
            found = {concept for mention in finder.find(spelling) for concept in mention.concepts}
            if concepts[entry.name].id not in found:
                unlinked.append(spelling)
    assert not unlinked


def test_the_starter_graph_holds_every_treatment_at_least_plausible(graph, concepts):
    def is_linked(option, condition):
        return any(
            edge.relation != "contraindicated_in"
            and edge.object in graph.lineage(concepts[condition].id)
            for ancestor in graph.lineage(concepts[option].id)
            for edge in graph.links(ancestor)
        )

    assert not [
        (option, condition.name)
        for condition in catalogue().conditions.values()
        for choice in choices_for(condition)
        for option in choice.options
        if not is_linked(option, condition.name)
    ]
