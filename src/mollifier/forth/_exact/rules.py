"""An order rule as nested conditions, which `explain` and the exports print."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mollifier.forth._exact.tables import Comparison, Row, Table


class Condition(NamedTuple):
    comparison: Comparison
    symbol: str
    then: "Condition | Row"
    otherwise: "Condition | Row"

    def text(self, cells: Sequence[str], symbol: str | None = None) -> str:
        """The test, given the name of each observed cell."""
        left, right, constant = self.comparison
        symbol = symbol or self.symbol
        if constant is True:
            return f"{'not ' * (symbol == '!=')}{cells[left]}"
        if constant is None:
            return f"{cells[left]} is {'not ' * (symbol == '!=')}None"
        return f"{cells[left]} {symbol} {repr(constant) if right < 0 else cells[right]}"


def conditions(rule: Table) -> Condition | Row:
    """The rule as a decision tree, in which outcomes with equal subtrees share a branch."""
    if len(decisions := set(rule.entries.values())) == 1:
        return decisions.pop()
    first, *rest = rule.comparisons
    less, equal, greater = (
        conditions(Table({k[1:]: d for k, d in rule.entries.items() if k[0] == sign}, tuple(rest)))
        for sign in (-1, 0, 1)
    )
    if less == greater:
        return less if less == equal else Condition(first, "==", equal, less)
    above = greater if equal == greater else Condition(first, ">", greater, equal)
    return above if less == equal else Condition(first, "<", less, above)


def expression(tree: Condition | Row, cells: Sequence[str], leaf: Callable[[Row], str]) -> str:
    """The tree as a conditional expression of Python's, which reads well enough as English."""
    if not isinstance(tree, Condition):
        return leaf(tree)
    then, otherwise = (expression(side, cells, leaf) for side in (tree.then, tree.otherwise))
    if (then, otherwise) == ("True", "False"):
        return tree.text(cells)
    if (then, otherwise) == ("False", "True"):
        return tree.text(cells, {"<": ">=", ">": "<=", "==": "!="}[tree.symbol])
    then = f"({then})" if isinstance(tree.then, Condition) else then
    return f"{then} if {tree.text(cells)} else {otherwise}"
