import pytest

from chartground.records.notes.arrival import admission_exam, first_discharge_diagnosis, history
from chartground.records.notes.radiology import read_report


@pytest.mark.parametrize(
    "exam",
    [
        "Physical Exam:\nTender.",
        "Physical ___:\nON ADMISSION\nTender.\nON DISCHARGE\nHealed.",
        "PE:\nADMISSION PHYSICAL EXAM:\n====\nTender.\n\nDISCHARGE PHYSICAL EXAM:\n====\nHealed.",
        "Physical Exam:\nDischarge exam:\nHealed.\n\nAdmission exam:\nTender.",
        "Physical Exam:\nTender. Upon discharge: healed.",
        "Physical Exam:\nAdmission:\nTender.\nDischarge:\nHealed.",
        "Physical Exam:\nTender.\nExam on day of discharge\nHealed.",
        "Physical Exam:\nTender.\nVitals at discharge: healed",
        "Physical Exam:\nTender.\nD/C PE: healed",
        "Physical Exam:\r\nTender.\r\nDISCHARGE\r\nHealed.",
        "Physical Exam:\nTender.\n\nIMPRESSION: Healed.",
        "Admission Exam:\nTender.\n\nBrief Hospital Course:\nHealed.",
    ],
)
def test_the_exam_at_discharge_is_left_out(exam):
    note = f"___ of Present Illness:\nPain.\n\n{exam}\n\nPertinent Results:\nWBC-12"
    assert (history(note), admission_exam(note)) == ("Pain.", "Tender.")


def test_a_discharge_from_a_wound_is_a_finding():
    exam = "Wound has purulent\ndischarge from its edge. No vaginal discharge."
    assert admission_exam(f"Physical Exam:\n{exam}") == exam


@pytest.mark.parametrize(
    ("listed", "first"),
    [
        ("Gout\nAsthma", "Gout"),
        ("PRIMARY DIAGNOSIS\n=======\n- Gout\n\nSECONDARY\nAsthma", "Gout"),
        ("Primary diagnoses: 1. Gout 2. Asthma", "Gout"),
        ("Primary:\n# Gout; asthma", "Gout"),
        ("Primary: gout Secondary: asthma", "gout"),
        ("Primary biliary cholangitis", "Primary biliary cholangitis"),
        (f"{'very ' * 11}acute \ngout\nasthma", f"{'very ' * 11}acute gout"),
        ("___", ""),
    ],
)
def test_the_first_discharge_diagnosis_is_found_under_its_titles(listed, first):
    note = f"Discharge Diagnosis:\n{listed}\n\nDischarge Condition:\nGood"
    assert first_discharge_diagnosis(note) == first


@pytest.mark.parametrize(
    "report",
    [
        "EXAMINATION:  CT ABD\n\nINDICATION: leak\n\nCOMPARISON: leak\n\nFINDINGS:\n\nThick wall."
        "\n\nIMPRESSION:\n\n1. leak\n\nABDOMEN: leak\n\nNOTIFICATION: leak",
        "CT ABD\n\nCLINICAL HISTORY:  leak\nleak\n\nThick wall.\n\nCONCLUSION: leak",
        "Exam: CT ABD\nHistory: leak\nFindings: Thick wall. Impression: leak",
        "STUDY: CT ABD\n\nREASON FOR EXAM: leak\n\nFINDINGS\nThick wall.\nIMPRESSION\nleak",
        "STUDY: CT ABD\r\n\r\nIMPRESSION: leak\r\n\r\nFINDINGS: Thick wall.\r\nWET READ: leak",
    ],
)
def test_a_report_keeps_only_its_title_and_findings(report):
    assert read_report(report) == ("CT ABD", "Thick wall.", "CT ABD")


def test_a_report_without_headings_is_all_findings():
    assert read_report("The liver is large.") == ("", "The liver is large.", "The liver is large.")
