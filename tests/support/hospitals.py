"""A made-up hospital small enough to read, in MIMIC's layout."""

import csv
import io

from chartground.records.hospital import open_hospital

TABLES = {
    "admissions": """\
subject_id,hadm_id,admittime,dischtime,edregtime
10000001,20000001,2180-03-04 14:30:00,2180-03-19 09:00:00,2180-03-04 08:00:00
10000001,20000002,2183-07-21 01:15:00,2183-07-25 16:45:00,
10000002,20000003,2150-11-02 10:00:00,2150-11-06 12:00:00,
""",
    "patients": """\
subject_id,gender,anchor_age,anchor_year
10000001,F,61,2180
10000002,M,47,2150
""",
    "diagnoses_icd": """\
subject_id,hadm_id,seq_num,icd_code,icd_version
10000001,20000001,10,25000,9
10000001,20000001,2,4280,9
10000001,20000001,1,04111,9
10000001,20000001,3,0389,9
10000001,20000002,1,H8109,10
10000002,20000003,1,I10,10
""",
    "d_icd_diagnoses": """\
icd_code,icd_version,long_title
0389,9,Septicemia
04111,9,Staphylococcus aureus infection
4111,9,Intermediate coronary syndrome
25000,9,"Diabetes, type II"
4280,9,"Heart failure, congestive"
H8109,10,Ménière's disease
I10,10,Essential hypertension
""",
    "procedures_icd": """\
subject_id,hadm_id,seq_num,chartdate,icd_code,icd_version
10000001,20000001,1,2180-03-15,0389,9
10000002,20000003,1,2150-11-03,0DTJ4ZZ,10
""",
    "d_icd_procedures": """\
icd_code,icd_version,long_title
0389,9,Spinal procedure
0DTJ4ZZ,10,Resection of appendix
""",
    "prescriptions": """\
subject_id,hadm_id,poe_id,starttime,stoptime,drug_type,drug,ndc,dose_val_rx,dose_unit_rx,route
10000001,20000001,1-1,2180-03-05 08:00:00,2180-03-04 08:00:00,MAIN,CefTRIAXone ,00409733201,1,gm,IV
10000001,20000001,1-1,2180-03-05 08:00:00,,BASE,Iso-Osmotic Dextrose,0,50,mL,IV
10000001,20000001,1-2,2180-03-14 20:00:00,,MAIN,Furosemide,63323028004,20-40,mg,IV
10000001,20000001,1-3,2180-03-15 20:00:00,,MAIN,Furosemide,63323028004,100,mg,IV
10000001,20000001,,2180-03-17 08:00:00,,MAIN,Furosemide,00054829725,40,mg,PO
10000001,20000001,,2180-03-05 08:00:00,,MAIN,Sodium Chloride 0.9%  Flush,0,3,mL,IV
10000001,20000001,,,,ADDITIVE,Thiamine,,,,
10000001,20000002,,2183-07-22 08:00:00,,MAIN,Meclizine,,12.5,mg,PO
10000002,20000003,,2150-11-02 18:00:00,,MAIN,Levothyroxine,,50,µg,PO
""",
    "poe": """\
poe_id,ordertime
1-1,2180-03-04 22:10:00
1-2,2180-03-14 11:00:00
""",
    "labevents": """\
subject_id,hadm_id,itemid,charttime,storetime,value,valuenum,valueuom,flag
10000001,,7,2180-03-03 09:00:00,2180-03-03 10:00:00,2.1,2.1,mg/dL,abnormal
10000001,20000001,7,2180-03-16 06:00:00,2180-03-16 07:05:00,___,1.4,mg/dL,
10000001,20000001,8,2180-03-16 06:00:00,,NEG,,,
10000001,,7,2181-01-01 09:00:00,2181-01-01 10:00:00,0.9,0.9,mg/dL,
""",
    "d_labitems": """\
itemid,label,fluid
7,Creatinine,Blood
8,Nitrite,Urine
""",
    "discharge": """\
note_id,subject_id,hadm_id,storetime,text
1-DS-1,10000001,20000001,2180-03-19 08:00:00,"Chief Complaint:
fever, ""chills""

Brief Hospital Course:
Given ceftriaxone; 38.5 °C."
2-DS-1,10000002,20000003,2150-11-17 10:00:00,Appendectomy.
""",
    "radiology": """\
note_id,subject_id,hadm_id,charttime,storetime,text
2-RR-1,10000002,,2150-11-02 07:00:00,2150-11-02 08:30:00,Dilated appendix.
2-RR-2,10000002,,2150-12-24 07:00:00,2150-12-24 08:30:00,A later film.
""",
}
NOTE_TABLES = ("discharge", "radiology")


def write_hospital(folder, **changes):
    """Write TABLES under hosp/ and note/. A change is a table's new text, or None to omit it."""
    for name, text in (TABLES | changes).items():
        if text is not None:
            path = folder / ("note" if name in NOTE_TABLES else "hosp") / f"{name}.csv"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    return folder


def read_hospital(records, notes=None, **options):
    """Every admission, and the hospital that they came from."""
    with open_hospital(records, notes=notes) as hospital:
        ids = [stay.admission_id for stay in hospital.stays()]
        return hospital.load(ids, **options), hospital


def read_everything(records, notes=None):
    return read_hospital(records, notes, labs=True, radiology=True, order_times=True)[0]


def cells(text):
    return list(csv.reader(io.StringIO(text)))


def joined(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def with_cells(text, change, *columns):
    """The table, with `change` applied to the filled cells of these columns."""
    header, *rows = cells(text)
    changed = [
        [change(c) if c and name in columns else c for name, c in zip(header, row, strict=True)]
        for row in rows
    ]
    return joined([header, *changed])
