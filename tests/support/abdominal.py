"""A few stays for abdominal diseases, in MIMIC-IV's layout."""

import csv

TITLES = {
    "K3580": "Unspecified acute appendicitis",
    "K810": "Acute cholecystitis",
    "K8020": "Calculus of gallbladder without cholecystitis without obstruction",
    "K8590": "Acute pancreatitis without necrosis or infection, unspecified",
    "J189": "Pneumonia, unspecified organism",
}
REPORT = "EXAMINATION: CT ABDOMEN\n\nINDICATION: Told.\n\nFINDINGS: {}\n\nIMPRESSION: Concluded."
# Test, value, hours after admission; before it, a result has no admission id.
LABS = [("2", "12", -3), ("1", "40", 1), ("2", "7", 5), ("1", "999", -30)]


def stay(**changes):
    return {
        "code": "K3580",
        "history": "Belly pain.",
        "exam": "Tender.\nDischarge exam: Healed.",
        "diagnosis": "Acute appendicitis",
        "reports": [REPORT.format("Thick wall.")],
        "labs": LABS,
        "has_note": True,
        **changes,
    }


def write_csv(path, header, rows, order=list):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *order(rows)])


def write_stays(folder, stays, order=list):
    def time(hours):
        return f"2150-01-{10 + (12 + hours) // 24:02} {(12 + hours) % 24:02}:00:00"

    def table(name, header, rows):
        write_csv(folder / f"{name}.csv", header, rows, order)

    def each(name, header, rows_of):
        rows = [(n, 100 + n, *row) for n, one in enumerate(stays, 1) for row in rows_of(n, one)]
        table(name, f"subject_id hadm_id {header}", rows)

    folder.mkdir()
    each("admissions", "admittime dischtime", lambda n, s: [(time(0), time(72))])
    each("patients", "gender anchor_age", lambda n, s: [("F", 40)])
    each("diagnoses_icd", "seq_num icd_code icd_version", lambda n, s: [(1, s["code"], 10)])
    each("discharge", "text", lambda n, s: [(_note(s),)] if s["has_note"] else [])
    each("radiology", "storetime text", lambda n, s: [(time(2), text) for text in s["reports"]])
    labs = [
        (n, 100 + n if hours >= 0 else "", item, value, time(hours), time(hours + 1))
        for n, one in enumerate(stays, 1)
        for item, value, hours in one["labs"]
    ]
    table("labevents", "subject_id hadm_id itemid value charttime storetime", labs)
    table("d_labitems", "itemid label fluid", [(1, "Lipase", "Blood"), (2, "WBC", "Blood")])
    codes = [(code, 10, title) for code, title in TITLES.items()]
    table("d_icd_diagnoses", "icd_code icd_version long_title", codes)
    return folder


def _note(one):
    sections = {
        "History of Present Illness": one["history"],
        "Physical Exam": one["exam"],
        "Brief Hospital Course": "Operated.",
        "Discharge Diagnosis": one["diagnosis"],
    }
    return "".join(f"{title}:\n{text}\n\n" for title, text in sections.items() if text)
