from dataclasses import replace

import pytest

from chartground.records.chart import render_tables
from tests.support.hospitals import read_hospital, write_hospital

CHART = """\
Patient: 61-year-old female

Diagnoses:
Staphylococcus aureus infection
Heart failure, congestive
Septicemia
Diabetes, type II

Procedures:
Spinal procedure

Medication orders:
CefTRIAXone 1 gm IV
Furosemide 20-100 mg IV, 40 mg PO
Thiamine"""


@pytest.fixture(scope="module")
def admission(tmp_path_factory):
    return read_hospital(write_hospital(tmp_path_factory.mktemp("hospital")))[0][0]


def test_the_chart_is_in_the_records_own_words_whatever_the_order_of_events(admission):
    backwards = replace(
        admission, diagnoses=admission.diagnoses[::-1], orders=admission.orders[::-1]
    )
    assert render_tables(admission).text == render_tables(backwards).text == CHART


def test_each_event_but_a_diluent_or_flush_points_at_its_line(admission):
    chart = render_tables(admission)
    lines = {event: chart.text[start:end] for event, (start, end) in chart.spans.items()}
    for event in (*admission.diagnoses, *admission.procedures):
        assert lines[event] == event.title
    for order in admission.orders:
        assert lines.get(order, "").startswith(order.drug) == order.is_treatment


@pytest.mark.parametrize(
    ("doses", "folded"),
    [
        ([("5 mg", "PO"), ("5 mg", "IV")], "5 mg IV or PO"),
        ([("25,000 UNIT", "IV"), ("900 UNIT", "IV")], "900-25,000 UNIT IV"),
        ([("1 g", "IV"), ("500 mg", "IV")], "1 g IV, 500 mg IV"),
        ([("", "IV"), ("2 mg", "IV"), ("", "PR")], "2 mg IV, PR"),
        ([("per protocol", "SC"), ("1/2 TAB", "PO")], "1/2 TAB PO, per protocol SC"),
    ],
)
def test_doses_fold_only_within_a_route_and_unit(admission, doses, folded):
    model = next(order for order in admission.orders if order.is_treatment)
    orders = tuple(replace(model, drug="X", dose=dose, route=route) for dose, route in doses)
    assert render_tables(replace(admission, orders=orders)).text.endswith(f"\nX {folded}")
