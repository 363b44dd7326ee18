"""A hospital of four diseases, each with two drugs, whose right labels are plain to see."""

import csv
import random

from chartground.knowledge.folder import write_knowledge_folder
from tests.support.graphs import concept, graph

# Condition: its code, its title, and its drugs with the strings that they are ordered by.
DISEASES = {
    "gout": ("M109", "Gout, unspecified", {"allopurinol": "Zyloprim", "colchicine": "Colchicine"}),
    "asthma": (
        "J45909",
        "Unspecified asthma, uncomplicated",
        {"albuterol": "Albuterol 0.083% Neb", "montelukast": "Montelukast Sodium"},
    ),
    "reflux": (
        "K219",
        "Gastro-esophageal reflux disease without esophagitis",
        {"omeprazole": "Omeprazole", "famotidine": "FamoTIDine"},
    ),
    "hypothyroidism": (
        "E039",
        "Hypothyroidism, unspecified",
        {"levothyroxine": "Levothyroxine Sodium", "liothyronine": "Liothyronine"},
    ),
}
USE = {drug: condition for condition, (_, _, drugs) in DISEASES.items() for drug in drugs}


def write_clinic_graph(folder, *extra_edges):
    concepts = [concept("condition", name, f"ICD10CM:{d[0][:3]}") for name, d in DISEASES.items()]
    concepts += [concept("drug", drug) for drug in USE if drug != "allopurinol"]
    concepts.append(concept("drug", "allopurinol", synonyms=("Zyloprim",)))
    edges = [f"{drug} > treats > {condition}" for drug, condition in USE.items()]
    write_knowledge_folder(folder, graph(concepts, *edges, *extra_edges))
    return folder


def clinic_stays(patients=80):
    """Each stay is a dict of its conditions and order strings, which a test may change."""
    chance = random.Random(0)
    stays = []
    for _ in range(patients):
        conditions = [name for name in DISEASES if chance.random() < 0.6] or ["gout"]
        orders = [chance.choice(list(DISEASES[name][2].values())) for name in conditions]
        stays.append({"conditions": conditions, "orders": orders, "note": None})
    return stays


def write_clinic(folder, stays, shuffle_seed=None):
    """The nth stay has the admission id `n` and the patient id `pn`."""
    day, next_day = "2150-01-01 08:00:00", "2150-01-02 08:00:00"
    numbered = list(enumerate(stays))
    tables = {
        "hosp/patients subject_id gender anchor_age anchor_year": [
            (f"p{n}", "FM"[n % 2], 20 + n // 2, 2150) for n, _ in numbered
        ],
        "hosp/admissions subject_id hadm_id admittime dischtime": [
            (f"p{n}", n, day, next_day) for n, _ in numbered
        ],
        "hosp/d_icd_diagnoses icd_code icd_version long_title": [
            (code, 10, title) for code, title, _ in DISEASES.values()
        ],
        "hosp/diagnoses_icd subject_id hadm_id seq_num icd_code icd_version": [
            (f"p{n}", n, rank + 1, DISEASES[name][0], 10)
            for n, stay in numbered
            for rank, name in enumerate(stay["conditions"])
        ],
        "hosp/prescriptions subject_id hadm_id starttime drug_type drug dose_val_rx dose_unit_rx "
        "route": [
            (f"p{n}", n, day, "MAIN", order, 10, "mg", "PO")
            for n, stay in numbered
            for order in stay["orders"]
        ],
        "note/discharge note_id subject_id hadm_id note_type note_seq charttime storetime text": [
            (f"n{n}", f"p{n}", n, "DS", 1, next_day, next_day, stay["note"])
            for n, stay in numbered
            if stay["note"]
        ],
    }
    for layout, rows in tables.items():
        name, *header = layout.split()
        if shuffle_seed is not None:
            random.Random(shuffle_seed).shuffle(rows)
        if rows:
            path = folder / f"{name}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([header, *rows])
    return folder
