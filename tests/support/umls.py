"""Made-up RRF files in NLM's layout."""

from collections import defaultdict

from chartground.knowledge.umls.vocabulary import RULES

_INVERSES = {rule.name: rule.inverse for rule in RULES}


class Rrf:
    """Collects rows. Concepts are named by any key, which stands in the CUI column."""

    def __init__(self):
        self.lines = defaultdict(list)

    def concept(self, cui, tui, *atoms):
        """Each atom is (SAB, TTY, STR), then optionally CODE and SUPPRESS."""
        self._row("MRSTY", cui, tui, "", "", "", "")
        for atom in atoms:
            self.atom(cui, *atom)
        return self

    def atom(self, cui, sab, tty, text, code="", suppress="N", language="ENG"):
        head = (cui, language, "P", "L1", "PF", "S1", "Y", f"A{len(self.lines['MRCONSO'])}")
        self._row("MRCONSO", *head, "", "", "", sab, tty, code, text, "0", suppress, "")
        return self

    def relate(self, subject, name, target, sab, suppress="N"):
        """Store "subject name target" as NLM does: from right to left, and in both directions."""
        for cui1, label, cui2 in ((target, name, subject), (subject, _INVERSES[name], target)):
            rel, rela = (label, "") if label.isupper() else ("RO", label)
            fields = (cui1, "", "AUI", rel, cui2, "", "AUI", rela, "R1", "", sab, sab)
            self._row("MRREL", *fields, "", "", suppress, "")
        return self

    def ndc(self, cui, ndc, sab="RXNORM"):
        self._row("MRSAT", cui, "", "", "", "AUI", "", "AT1", "", "NDC", sab, ndc, "N", "")
        return self

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for table, lines in self.lines.items():
            (folder / f"{table}.RRF").write_bytes("".join(lines).encode())
        return folder

    def _row(self, table, *fields):
        self.lines[table].append("|".join(fields) + "|\n")
