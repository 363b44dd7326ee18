"""A small made-up UMLS with the traps of the real one."""

from tests.support.umls import Rrf

SNOMED = "SNOMEDCT_US"


def small_umls():
    rrf = Rrf()
    for add in (_conditions, _drugs, _products, _procedures):
        add(rrf)
    return rrf


def _conditions(rrf):
    rrf.concept("DISEASE", "T047", ("MSH", "MH", "Disease"))
    rrf.concept(
        "HF",
        "T047",
        ("MSH", "MH", "Heart Failure"),
        ("NDFRT", "FN", "Heart Failure [Disease/Finding]"),
        (SNOMED, "FN", "Cardiac failure (disorder)"),
        (SNOMED, "OAP", "Weak heart", "", "O"),
        ("MSH", "PM", "Failure Heart"),
        ("NCI", "SY", '"Pump" failure'),
        ("NCI", "SY", "Failure"),
        ("NCI", "AB", "NA"),
        ("MDR", "OL", "Cardiac", "", "Y"),
        ("ICD9CM", "HT", "Diseases of the heart", "420-429.99"),
        ("ICD10CM", "ET", "Heart failure NOS", "I97.89"),
    ).atom("HF", "MSHSPA", "MH", "Insuficiencia cardiaca", language="SPA")
    rrf.concept("SYSTOLIC", "T047", (SNOMED, "PT", "Systolic heart failure"))
    rrf.concept(
        "CHRONIC",
        "T047",
        ("ICD10CM", "PT", "Chronic systolic heart failure", "I50.22"),
        ("ICD9CM", "PT", "Chronic systolic heart failure", "428.22"),
    )
    rrf.concept("RETIRED", "T047", ("ICD9CM", "PT", "Dropsy of the heart", "428.8", "O"))
    rrf.concept("GOUT", "T047", ("ICD10CM", "HT", "Gout", "M10"))
    rrf.concept("STONES", "T047", ("ICD9CM", "HT", "Cholelithiasis", "574"))
    rrf.concept("TB", "T047", ("ICD9CM", "HT", "Tuberculous pneumothorax", "011.7"))
    rrf.concept("PREGNANCY", "T040", ("MSH", "MH", "Pregnancy"))
    rrf.concept("UNLINKED", "T047", ("ICD10CM", "PT", "Sunburn", "L55.9"))
    rrf.relate("CHRONIC", "isa", "SYSTOLIC", SNOMED).relate("SYSTOLIC", "CHD", "HF", "MED-RT")
    rrf.relate("RETIRED", "isa", "HF", SNOMED).relate("GOUT", "isa", "HF", SNOMED, suppress="O")
    for condition in ("HF", "GOUT", "UNLINKED"):
        rrf.relate(condition, "isa", "DISEASE", SNOMED)


def _drugs(rrf):
    for number, name in enumerate(("metoprolol", "allopurinol", "colchicine", "isoniazid")):
        rrf.concept(name.upper(), "T121", ("RXNORM", "IN", name, str(number + 1)))
    rrf.concept("WATER", "T121", ("RXNORM", "IN", "water", "5"))
    rrf.concept("BLOCKER", "T121", ("MED-RT", "FN", "beta-Adrenergic Blocker [EPC]"))
    rrf.concept("LETTER", "T121", ("MED-RT", "FN", "M [Preparations]"))
    rrf.concept("SALT", "T121", ("RXNORM", "PIN", "metoprolol tartrate", "10"))
    rrf.relate("SALT", "form_of", "METOPROLOL", "RXNORM").relate(
        "SALT", "may_treat", "HF", "MED-RT"
    )
    rrf.relate("METOPROLOL", "CHD", "BLOCKER", "MED-RT")
    rrf.relate("METOPROLOL", "CHD", "LETTER", "MED-RT")
    rrf.relate("METOPROLOL", "may_treat", "DISEASE", "NDFRT")
    rrf.relate("COLCHICINE", "CHD", "ALLOPURINOL", "NDFRT")
    rrf.relate("ALLOPURINOL", "may_prevent", "GOUT", "NDFRT")
    rrf.relate("ALLOPURINOL", "may_treat", "HF", "NCI")
    rrf.relate("COLCHICINE", "may_treat", "GOUT", "MED-RT")
    rrf.relate("COLCHICINE", "contraindicated_with_disease", "PREGNANCY", "MED-RT")
    rrf.relate("ISONIAZID", "may_treat", "TB", "MED-RT")


def _products(rrf):
    for cui, tty, text, code in (
        ("BRAND", "BN", "Lopressor", "11"),
        ("TODAY", "BN", "Today", "12"),
        ("COMPLAINT", "BN", "Gout", "13"),
        ("STRENGTH", "SCDC", "metoprolol 50 MG", "14"),
        ("TABLET", "SCD", "metoprolol 50 MG Oral Tablet", "15"),
        ("BRANDED", "SBD", "metoprolol 50 MG Oral Tablet [Lopressor]", "16"),
        ("PAIR", "SCD", "allopurinol / colchicine Oral Tablet", "17"),
    ):
        rrf.concept(cui, "T121" if tty == "BN" else "T200", ("RXNORM", tty, text, code))
    for subject, name, target in (
        ("BRAND", "tradename_of", "METOPROLOL"),
        ("TODAY", "tradename_of", "METOPROLOL"),
        ("COMPLAINT", "tradename_of", "COLCHICINE"),
        ("STRENGTH", "has_ingredient", "METOPROLOL"),
        ("TABLET", "consists_of", "STRENGTH"),
        ("BRANDED", "tradename_of", "TABLET"),
        ("PAIR", "has_ingredient", "ALLOPURINOL"),
        ("PAIR", "has_ingredient", "COLCHICINE"),
    ):
        rrf.relate(subject, name, target, "RXNORM")
    rrf.relate("PAIR", "may_treat", "STONES", "NDFRT")
    rrf.ndc("BRANDED", "00078045805").ndc("PAIR", "11111222233").ndc("TABLET", "123*45")
    rrf.ndc("TABLET", "0378-0032-01", "MTHSPL").ndc("TABLET", "51079-801-20", "MTHSPL")
    rrf.ndc("TABLET", "000904634161", "VANDF")


def _procedures(rrf):
    rrf.concept("SURGERY", "T061", (SNOMED, "PT", "Cholecystectomy"), ("ICD9CM", "HT", "x", "51.2"))
    rrf.concept("KEYHOLE", "T061", ("ICD10PCS", "PT", "Resection of Gallbladder", "0FT44ZZ"))
    rrf.concept("SCAN", "T060", (SNOMED, "PT", "Cholecystography"))
    rrf.concept("TALK", "T061", (SNOMED, "PT", "Gout education"))
    rrf.concept("HISTORY", "T033", (SNOMED, "PT", "History of cholecystectomy"))
    rrf.relate("KEYHOLE", "isa", "SURGERY", SNOMED).relate("SURGERY", "has_focus", "STONES", SNOMED)
    rrf.relate("SCAN", "has_focus", "STONES", SNOMED).relate("TALK", "has_focus", "GOUT", SNOMED)
    rrf.relate("SURGERY", "associated_procedure_of", "HISTORY", SNOMED)
