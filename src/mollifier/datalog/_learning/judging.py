"""What a program says of the examples of many worlds, by the probability of its best proofs."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from mollifier.datalog._exact import MAX_FACTS
from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._language.syntax import Atom, Choice, Rule, Variable
from mollifier.datalog._learning.worlds import World, apart
from mollifier.datalog._programs.bottom_up import BottomUp
from mollifier.datalog._programs.evaluation import Algebra, Schedule
from mollifier.datalog._programs.grounding import Instance
from mollifier.datalog._programs.requests import rule_for


class _BestProof(Algebra[float]):
    """The algebra of the highest product of weights along one proof."""

    false = 0.0

    def derive(self, instance: Instance, premises: list[float]) -> float:
        choice = instance.rule and instance.rule.choice
        return math.prod(premises, start=choice.probabilities[instance.option] if choice else 1.0)

    def either(self, old: float, new: float) -> float:
        return max(old, new)

    def deny(self, value: float) -> float:
        return 1 - value


class Trial:
    """Rules, grounded for the examples of some worlds. A story asks about each of the `answers`."""

    def __init__(self, rules: Sequence[Rule], worlds: Sequence[World], answers: Sequence[str]):
        times = Counter(worlds)
        self._worlds, self._times = apart(list(times)), list(times.values())
        asked = [self._asked(world, answers) for world in self._worlds]
        facts = ([a.predicate, *map(str, a.arguments)] for w in self._worlds for a in w.facts)
        theory = Theory(chain(rules, [facts]), quiet=True)
        names = (str(term) for atoms in asked for atom in atoms for term in atom.arguments)
        theory.database = theory.database.growing(names)
        every = [
            rule_for(Atom(name, tuple(Variable(f"X{place}") for place in range(arity))))
            for name, arity, *_ in dict.fromkeys(map(Predicate.of, chain(*asked)))
        ]
        self._ground = BottomUp(theory, every, MAX_FACTS)
        self._nodes = [{atom: self._ground.node_of(atom) for atom in atoms} for atoms in asked]
        self._ground.complete()

    def accuracy(self) -> tuple[int, float]:
        """How many examples there are, and the share that are right.

        An atom is taken as true from a half. A story's best answers share the credit of a tie.
        """
        roots = [node for nodes in self._nodes for node in nodes.values()]
        values = dict(zip(roots, Schedule(self._ground, roots).evaluate(_BestProof()), strict=True))
        examples, right = 0, 0.0
        for world, nodes, times in zip(self._worlds, self._nodes, self._times, strict=True):
            own = {atom: values[node] for atom, node in nodes.items()}
            examples += times * (len(world.true) + len(world.false))
            if not world.is_story:
                right += times * sum(own[atom] >= 0.5 for atom in world.true)
                right += times * sum(own[atom] < 0.5 for atom in world.false)
            elif best := max(own.values()):
                leaders = [atom for atom, value in own.items() if value >= best * (1 - 1e-9)]
                right += times * (world.true[0] in leaders) / len(leaders)
        return examples, right / examples

    def reweighted(self) -> list[Rule]:
        """The rules that prove some story's answer, weighted by how often their proofs are right.

        The rules must all have weights. The estimate is Laplace's, so that none is certain.
        """
        right, wrong = Counter[Rule](), Counter[Rule]()
        for world, nodes, times in zip(self._worlds, self._nodes, self._times, strict=True):
            for atom, node in nodes.items():
                (right if atom in world.true else wrong).update(
                    dict.fromkeys(self._used(node), times)
                )
        return [
            Rule(rule.head, rule.body, Choice((round((n + 1) / (n + wrong[rule] + 2), 6),)))
            for rule, n in sorted(
                right.items(), key=lambda item: (item[0].head.predicate, -item[1])
            )
        ]

    def _used(self, root: int) -> dict[Rule, None]:
        nodes, rules = [root], dict[Rule, None]()
        for node in nodes:  # The list grows as it is read.
            for instance in self._ground.instances[node]:
                nodes += [premise for premise in instance.premises if premise not in nodes]
                rules |= {instance.rule: None} if instance.rule else {}
        return rules

    @staticmethod
    def _asked(world: World, answers: Sequence[str]) -> list[Atom]:
        others = [Atom(name, world.true[0].arguments) for name in answers] if world.is_story else []
        return list(dict.fromkeys([*world.true, *world.false, *others]))
