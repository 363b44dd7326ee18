from chartground.knowledge.paths import Fact, true_facts
from tests.support.graphs import concept, graph

CONCEPTS = [
    *(concept("drug", name) for name in ("metformin", "glipizide")),
    *(concept("class", name) for name in ("biguanide", "oral agent", "medicine")),
    *(concept("condition", name) for name in ("diabetes", "type 1", "type 2")),
]
HIERARCHY = [
    "metformin > is_a > biguanide",
    "biguanide > is_a > oral agent",
    "glipizide > is_a > oral agent",
    "oral agent > is_a > medicine",
    "type 1 > is_a > diabetes",
    "type 2 > is_a > diabetes",
]


def facts(drug, *edges):
    return true_facts(graph(CONCEPTS, *HIERARCHY, *edges), drug)


def test_a_class_passes_its_use_to_its_members_over_three_edges():
    found = facts("metformin", "oral agent > treats > type 2")
    assert list(found) == [Fact("metformin", "treats", "type 2")]
    assert [edge.relation for edge in next(iter(found.values()))] == ["is_a", "is_a", "treats"]


def test_four_edges_are_too_many():
    assert not facts("metformin", "medicine > treats > type 2")
    assert facts("glipizide", "medicine > treats > type 2")


def test_a_use_passes_to_no_sibling_parent_or_child_of_the_condition():
    assert {f.condition for f in facts("metformin", "metformin > treats > type 2")} == {"type 2"}
    assert {f.condition for f in facts("metformin", "metformin > treats > diabetes")} == {
        "diabetes"
    }


def test_a_use_does_not_pass_to_another_member_of_the_class():
    assert not facts("glipizide", "metformin > treats > type 2")


def test_plausible_is_not_true():
    assert not facts("metformin", "metformin > plausible_for > type 1")


def test_a_contraindication_cancels_a_use():
    uses = "oral agent > treats > type 2", "metformin > contraindicated_in > diabetes"
    assert not facts("metformin", *uses)
    assert facts("glipizide", *uses)


def test_a_cycle_in_the_hierarchy_ends():
    assert facts("metformin", "medicine > is_a > biguanide", "biguanide > treats > type 2")
