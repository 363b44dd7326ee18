"""Names of cancer types. These lists are model-labelled."""

import re

_OTHER_NAMES = {
    "bladder": "blca|urinary bladder",
    "breast": "brca",
    "cervix": "cesc|cervical|cervix uteri",
    "colon": "coad|cecum|ascending colon|hepatic flexure|transverse colon|splenic flexure"
    "|descending colon|sigmoid colon|large intestine nos|colorectal",
    "esophagus": "esca|esophageal|oesophagus|oesophageal",
    "kidney": "kirc|kirp|kich|renal|renal cell|kidney parenchyma",
    "liver": "lihc|hepatocellular",
    "lung": "luad|lusc|lung and bronchus|nsclc|non small cell lung",
    "ovary": "ov|ovarian",
    "pancreas": "paad|pancreatic|pancreas head|pancreas body tail|pancreas other",
    "pleura": "meso|mesothelioma|pleural mesothelioma",
    "prostate": "prad",
    "rectum": "read|rectal|rectosigmoid junction",
    "skin melanoma": "skcm|melanoma|melanoma skin|melanoma of the skin|cutaneous melanoma",
    "stomach": "stad|gastric",
    "testis": "tgct|testes|testicular",
    "thyroid": "thca",
    "adrenal gland": "acc|adrenal",
    "bile duct": "chol",
    "intrahepatic bile duct": "bile ducts intrahepat",
    "perihilar bile duct": "bile ducts perihilar",
    "distal bile duct": "bile ducts distal",
    "uveal melanoma": "uvm",
    "esophagogastric junction": "esophagus gejunction",
}
_NAMES = {other: name for name, others in _OTHER_NAMES.items() for other in others.split("|")}
_FAMILIES = {
    "melanoma": "melanoma",
    "gist": "stromal tumour",
    "net": "neuroendocrine tumour",
    "merkel_cell": "Merkel cell carcinoma",
}

# Without tables to say so: the types whose stage can take more than T, N and M, and what it takes.
_FURTHER_FACTORS = {
    "thyroid": ("age", "histology"),
    "prostate": ("psa", "gleason"),
    "esophagus": ("histology", "grade", "site"),
    "testis": ("serum",),
    "bone": ("grade",),
    "soft tissue": ("grade",),
    "sarcoma": ("grade",),
    "appendix": ("grade",),
}
# From this edition on, breast stage takes receptor results, which can be given as `findings`.
_RECEPTORS_SINCE = 8


def type_name(text: str) -> str:
    """One name for `LUAD`, `Lung and Bronchus` and `lung cancer`. Others stay, in lower case."""
    words = " ".join(re.findall(r"\w+", text.lower().replace("_", " "))).removeprefix("tcga ")
    organ = re.sub(r" (?:cancer|(?:adeno|squamous cell )?carcinoma)$", "", words)
    return _NAMES.get(organ, organ)


def type_of_schema(schema_id: str) -> str:
    for family, name in _FAMILIES.items():
        if schema_id.startswith(f"{family}_"):
            return f"{type_name(schema_id.removeprefix(family))} {name}"
    return type_name(schema_id)


def further_factors(cancer_type: str, edition: int) -> tuple[str, ...]:
    if cancer_type == "breast" and edition >= _RECEPTORS_SINCE:
        return ("grade", "findings")
    return next((needs for name, needs in _FURTHER_FACTORS.items() if name in cancer_type), ())
