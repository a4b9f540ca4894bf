"""Temporal closure as Clinical TempEval's scorer defines it, with THYME+'s two further link types.

Links become constraints on the start and end points of intervals. The closure is never listed: the points' order is
computed once, and each link asked about is looked up in it. As in that scorer, contradictions are not detected.

A predicted link is right if gold's closure holds it, and a gold link is found if the predictions' closure does. A
class's score closes over that class alone, so the classes do not add up to the total.
"""

from collections.abc import Iterable

from clinmlm.core.text.document import Fragments
from clinmlm.models.annotations import Annotation

SUBEVENT = "CONTAINS-SUBEVENT"

Point = tuple[Fragments, str]
Constraint = tuple[Point, str, Point]

# `a` is the source and `b` the target; `[` is an interval's start and `]` its end.
_CONSTRAINTS = {
    kind: rules.split()
    for kinds, rules in {
        "BEFORE": "a]<b[",
        "AFTER": "b]<a[",
        "IBEFORE": "a]=b[",
        "IAFTER": "a[=b]",
        f"CONTAINS INCLUDES {SUBEVENT}": "a[<b[ b]<a]",
        "IS_INCLUDED": "b[<a[ a]<b]",
        "OVERLAP": "a[<b] b[<a]",
        "BEGINS-ON": "a[=b[",
        "ENDS-ON": "a]=b]",
        "BEGINS": "a[=b[ a]<b]",
        "BEGUN_BY": "a[=b[ b]<a]",
        "ENDS": "b[<a[ a]=b]",
        "ENDED_BY": "a[<b[ a]=b]",
        "SIMULTANEOUS IDENTITY DURING DURING_INV": "a[=b[ a]=b]",
    }.items()
    for kind in kinds.split()
}


def usual_spelling(label: str) -> str:
    """`before` is `BEFORE`, which has a closure. A type that has none keeps its name."""
    return next((each for each in (label.upper(), label.upper().replace("_", "-")) if each in _CONSTRAINTS), label)


def _constraints(link: Annotation) -> frozenset[Constraint]:
    interval = dict(zip("ab", link.arguments, strict=True))
    constraints = set()
    for a, a_side, relation, b, b_side in map(tuple, ["a[<a]", "b[<b]", *_CONSTRAINTS[link.label]]):
        left, right = (interval[a], a_side), (interval[b], b_side)
        constraints.add((left, relation, right))
        if relation == "=":
            constraints.add((right, relation, left))
    return frozenset(constraints)


class Timeline:
    """What a note's links say. `links` holds them once each: B AFTER A repeats A BEFORE B.

    A type that orders no points, such as NOTED-ON, implies itself and nothing else.
    """

    def __init__(self, links: Iterable[Annotation]) -> None:
        ordering: dict[frozenset[Constraint], Annotation] = {}
        self._exact = {}
        for link in links:
            if link.label in _CONSTRAINTS:
                ordering.setdefault(_constraints(link), link)
            else:
                self._exact[link.key] = link
        self.links = [*ordering.values(), *self._exact.values()]
        constraints = frozenset().union(*ordering)

        import networkx as nx  # slow to import, and only scoring needs it

        equalities = nx.Graph((left, right) for left, relation, right in constraints if relation == "=")
        self._moment: dict[Point, Point] = {}  # equal points share one
        for equal in nx.connected_components(equalities):
            self._moment.update(dict.fromkeys(equal, min(equal)))
        order = nx.DiGraph()
        order.add_edges_from((self._at(a), self._at(b)) for a, relation, b in constraints if relation == "<")
        # Contradictions make cycles. Each cycle becomes one node, which lies after itself.
        cycles = nx.condensation(order)
        self._node = cycles.graph["mapping"]
        self._later = dict.fromkeys(cycles, 0)  # a bit for each node that lies after this one
        for left, right in order.edges:
            self._later[self._node[left]] |= 1 << self._node[right]
        for node in reversed(list(nx.topological_sort(cycles))):
            for following in cycles.successors(node):
                self._later[node] |= self._later[following]

    def implies(self, link: Annotation) -> bool:
        if link.label not in _CONSTRAINTS:
            return link.key in self._exact
        return all(self._holds(*constraint) for constraint in _constraints(link))

    def _at(self, point: Point) -> Point:
        return self._moment.get(point, point)

    def _holds(self, left: Point, relation: str, right: Point) -> bool:
        if relation == "=":
            return left in self._moment and self._moment[left] == self._moment.get(right)
        first, second = self._node.get(self._at(left)), self._node.get(self._at(right))
        return first is not None and second is not None and bool(self._later[first] >> second & 1)
