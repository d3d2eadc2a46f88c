"""The names that people are shown."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from mollifier.datalog._language.syntax import Atom, Value
from mollifier.datalog._language.wording import Namer, atom_text
from mollifier.errors import printable


class Labels(dict[str, str]):
    """Labels by identifier. Namesakes are found once, however many answers share these."""

    @cached_property
    def _bearers(self) -> Counter[str]:
        return Counter(self.values())

    def shown(self, symbol: str) -> str:
        label = symbol if isinstance(symbol, Value) else self.get(symbol, symbol)
        return f"{label} [{symbol}]" if label != symbol and self._bearers[label] > 1 else label


def namer(labels: Mapping[str, str]) -> Namer:
    """Gives a symbol's label, followed by its identifier if another symbol has that label too."""
    return (labels if isinstance(labels, Labels) else Labels(labels)).shown


def fact_text(fact: tuple[str, str, str], labels: Mapping[str, str]) -> str:
    subject, relation, object_ = fact
    return printable(atom_text(Atom(relation, (subject, object_)), namer(labels)))
