"""From what a user types to a symbol: by its name or its label, with help when it is neither."""

import difflib
import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cached_property

from mollifier.datalog._graph.name_table import Numbers
from mollifier.errors import MollifierError

_SHOWN = 10  # The most names that a message lists.
_BESIDE = 500  # In a sorted table of names, a near miss is sought among this many neighbours.
_COMPARED = 100_000  # The most names to search for a near miss.


class Names:
    """The entities, or the relations, that a query may use."""

    def __init__(
        self,
        noun: str,
        numbers: Mapping[str, int],
        labels: Mapping[str, str],
        is_usable: Callable[[int], bool] = lambda number: True,
    ) -> None:
        self._noun, self._numbers, self._labels, self._is_usable = noun, numbers, labels, is_usable

    def __contains__(self, text: str) -> bool:
        return self._is_name(text) or text in self._labelled

    def meanings(self, text: str) -> list[int]:
        """The symbol named `text`, then those labelled so."""
        names = dict.fromkeys([text, *self._labelled.get(text, [])])
        return [self._numbers[name] for name in names if self._is_name(name)]

    def number(self, text: str) -> int:
        """The symbol named `text`, or else the only one labelled so."""
        if self._is_name(text):
            return self._numbers[text]
        match self._labelled.get(text, []):
            case [name]:
                return self._numbers[name]
            case []:
                choices = [*self._labelled, *filter(self._is_name, self._near(text))]
                raise MollifierError(f"unknown {self._noun} {text!r}.{suggestion(text, choices)}")
            case names:
                listed = ", ".join(map(repr, names[:_SHOWN])) + (", …" * (len(names) > _SHOWN))
                raise MollifierError(
                    f"the label {text!r} is ambiguous. Use one of the {len(names)} names that "
                    f"have it: {listed}."
                )

    def _is_name(self, text: str) -> bool:
        return text in self._numbers and self._is_usable(self._numbers[text])

    def _near(self, text: str) -> Collection[str]:
        """All the names or, of very many, those that are sorted beside `text`."""
        numbers = self._numbers
        return numbers.table.around(text, _BESIDE) if isinstance(numbers, Numbers) else numbers

    @cached_property
    def _labelled(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name, label in self._labels.items():
            if self._is_name(name):
                names[label].append(name)
        return dict(names)


def suggestion(text: str, choices: Collection[str]) -> str:
    """A sentence that offers the choices most like `text`, or some examples if none is."""
    folded = text.casefold()
    similar = (choice for choice in choices if abs(len(choice) - len(text)) <= 3)
    spellings = {choice.casefold(): choice for choice in itertools.islice(similar, _COMPARED)}
    close = [spellings[each] for each in difflib.get_close_matches(folded, spellings, cutoff=0.7)]
    longer = heapq.nsmallest(3, (each for each in choices if folded in each.casefold()), key=len)
    if offers := list(dict.fromkeys(close + longer))[:3]:
        return f" Did you mean {' or '.join(map(repr, offers))}?"
    return f" Examples: {', '.join(map(repr, heapq.nsmallest(3, choices)))}." if choices else ""
