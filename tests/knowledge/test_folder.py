import pytest

from chartground import InputError
from chartground.knowledge.folder import read_knowledge_folder, write_knowledge_folder
from chartground.records.admission import Code
from tests.support.graphs import concept, graph

CONCEPTS = (
    "id\tkind\tname\tsynonyms\tcodes\nd\tdrug\tD\t\t\nc\tcondition\tC\tc1| c2\tICD9CM:011.7\n"
)
EDGES = "subject\trelation\tobject\tsource\nd\ttreats\tc\ttest\n"


def read(folder, concepts=CONCEPTS, edges=EDGES):
    (folder / "concepts.tsv").write_text(concepts)
    (folder / "edges.tsv").write_text(edges)
    return read_knowledge_folder(folder)


def test_codes_lose_their_dots_and_keep_their_zeros(tmp_path):
    condition = read(tmp_path).concepts["c"]
    assert condition.codes == (Code("ICD9CM", "0117"),)
    assert condition.synonyms == ("c1", "c2")


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("NDC:0002-3227-30", "NDC:00002322730"),
        ("NDC:50242-040-62", "NDC:50242004062"),
        ("icd10cm: i50.-", "ICD10CM:I50"),
        ("ICD9PROC:00.66", "ICD9PROC:0066"),
    ],
)
def test_codes_take_the_form_that_they_have_in_the_records(tmp_path, written, code):
    codes = read(tmp_path, CONCEPTS + f"x\tdrug\tX\t\t{written}\n").concepts["x"].codes
    assert list(map(str, codes)) == [code]


@pytest.mark.parametrize(("declared", "used"), [("7", "7.0"), ("7.0", "7")])
def test_an_id_that_a_dataframe_made_a_float_is_the_same_id(tmp_path, declared, used):
    found = read(
        tmp_path, CONCEPTS + f"{declared}\tdrug\tX\t\t\n", EDGES + f"{used}\ttreats\tc\t\n"
    )
    assert [edge.object for edge in found.links(declared)] == ["c"]


def test_a_written_folder_reads_back_the_same(tmp_path):
    concepts = [
        concept("drug", '"quoted" name', "NDC:00012345678", synonyms=("NA", "é, ü")),
        concept("condition", "null", "ICD10CM:I50"),
    ]
    written = graph(concepts, '"quoted" name > treats > null')
    write_knowledge_folder(tmp_path, written)
    back = read_knowledge_folder(tmp_path)
    assert (back.concepts, back.edges) == (written.concepts, written.edges)


@pytest.mark.parametrize(
    ("concept_row", "edge_row", "message"),
    [
        ("x\tpill\tX\t\t\n", "", "concepts.tsv, line 4: 'pill' is not a kind"),
        ("x\tdrug\t\t\t\n", "", "line 4: the name is empty"),
        ("d\tdrug\tOther\t\t\n", "", "line 4: the id 'd' is used twice"),
        ("x\tcondition\tX\t\tI50\n", "", "line 4: 'I50' is not a code"),
        ("x\tcondition\tX\t\tICD10CM:I10-I15\n", "", "line 4: .* looks like a range"),
        ("x\tcondition\tX\t\tICD9CM:11.7\n", "", "line 4: .* leading zeros"),
        ("x\tdrug\tX\t\tNDC:0002322730\n", "", "line 4: .* Write 11 digits"),
        ("", "d\tcures\tc\t\n", "edges.tsv, line 3: 'cures' is not a relation"),
        ("", "d\ttreats\tx\t\n", "line 3: no concept has the id 'x'"),
        ("", "c\ttreats\td\t\n", "Swap the subject and the object"),
        ("", "d\tis_a\tc\t\n", "is_a can't join"),
    ],
)
def test_a_bad_row_is_named(tmp_path, concept_row, edge_row, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, CONCEPTS + concept_row, EDGES + edge_row)


def test_a_missing_file_is_named(tmp_path):
    (tmp_path / "concepts.tsv").write_text(CONCEPTS)
    with pytest.raises(InputError, match=r"has no edges\.tsv"):
        read_knowledge_folder(tmp_path)
