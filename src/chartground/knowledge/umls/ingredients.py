"""From products, packs, brands and salts to their ingredients."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from chartground.knowledge.umls.extract import Statement


class Ingredients:
    def __init__(self, ingredients: set[str], components: Iterable[Statement]) -> None:
        self.all = ingredients
        by_rxnorm: dict[str, list[str]] = defaultdict(list)
        by_others: dict[str, list[str]] = defaultdict(list)
        for each in components:
            if each.subject not in ingredients:
                (by_rxnorm if each.sab == "RXNORM" else by_others)[each.subject].append(each.object)
        # NDF-RT lists chemicals, which are looser: it is heard only where RxNorm is silent.
        self._made_of = {**by_others, **by_rxnorm}
        self.of = cache(self._resolve)

    def _resolve(self, cui: str) -> tuple[str, ...]:
        """The ends of the paths from a concept. What is made of nothing else is its own end."""
        seen, queue = {cui}, [cui]
        for current in queue:
            fresh = set(self._made_of.get(current, ())) - seen
            seen |= fresh
            queue.extend(fresh)
        return tuple(sorted(each for each in seen if each not in self._made_of)) or (cui,)
