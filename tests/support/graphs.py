"""Graphs written in a line or two."""

from chartground.knowledge.graph import Concept, Edge, Graph
from chartground.records.admission import Code


def concept(kind, name, *codes, synonyms=()):
    return Concept(name, kind, name, synonyms, tuple(Code(*code.split(":")) for code in codes))


def graph(concepts, *edges):
    """Each edge is written `subject > relation > object`."""
    return Graph(concepts, [Edge(*edge.split(" > "), "test") for edge in edges])
