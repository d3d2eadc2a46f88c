"""A weighted program as a PyTorch module."""

import math
from collections.abc import Iterable, Mapping
from itertools import accumulate, chain
from typing import Any

import torch
from jaxtyping import Float, Int64
from torch import Tensor, nn

from mollifier._runtime.progress import log
from mollifier.datalog._exact import MAX_FACTS
from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Choice, Rule
from mollifier.datalog._programs.best import Explainer, best_proofs
from mollifier.datalog._programs.circuit import Circuit
from mollifier.datalog._programs.columns import Array, by_columns
from mollifier.datalog._programs.compiling import compiled
from mollifier.datalog._programs.diagrams import Weights
from mollifier.datalog._programs.estimator import Estimator
from mollifier.datalog._programs.evaluation import Schedule
from mollifier.datalog._programs.ports import Port, atom_of
from mollifier.datalog._programs.probabilities import FEWEST_WORLDS
from mollifier.datalog._programs.program import parsed_text, within_memory
from mollifier.datalog._programs.requests import grounded_facts
from mollifier.datalog._programs.stated import StatedWeights, owners_of
from mollifier.errors import MollifierError

_SLACK = 0.02  # Rounding to bfloat16 can put a softmax this far from adding up to 1.


class Layer(nn.Module):
    """From the probabilities of a program's input facts to those of its outputs, with gradients.

    >>> layer = Layer(
    ...     "sum(S) :- left(X), right(Y), S is X + Y.",
    ...     inputs={"left": OneOf(range(10)), "right": OneOf(range(10))},
    ...     outputs={"sum": range(19)},
    ... )
    >>> layer(left=p, right=q)["sum"]  # (batch, 10) twice -> (batch, 19)

    Each input and output names a predicate and lists its facts, as values or tuples. An input's
    facts are independent, unless they are in a `OneOf`; a list of those takes a row for each.
    Weights that are written `t(0.5)::` are the layer's parameters.

    The program is grounded here, once. If its decision diagram would cost more than `max_facts`
    derived facts, `exact` is false, and outputs are estimated from so many `samples`, within
    `error`. `best_proof` compares at least so many `proofs` at each step.
    """

    _owners: Int64[Tensor, " options"]

    def __init__(
        self,
        program: str,
        inputs: Mapping[str, Iterable[Any]],
        outputs: Mapping[str, Iterable[Any]],
        *,
        samples: int = 4096,
        proofs: int = 1,
        max_facts: int = MAX_FACTS,
    ) -> None:
        super().__init__()
        if proofs < 1 or not outputs:
            raise MollifierError("a layer needs at least one output, and one proof of each.")
        if samples < FEWEST_WORLDS:
            raise MollifierError(f"samples must be at least {FEWEST_WORLDS}.")
        self._proofs = proofs
        self._inputs = {name: Port.of(name, facts) for name, facts in inputs.items()}
        self._outputs = {name: Port.of(name, facts) for name, facts in outputs.items()}
        given = [rule for port in self._inputs.values() for rule in port.rules()]
        theory = Theory(chain(parsed_text(program), given))
        self._schedule, self._nodes = within_memory(
            lambda: self._ground(theory, max_facts), max_facts
        )
        ground = self._schedule.ground
        fed = dict.fromkeys(rule.choice for rule in given if rule.choice)
        stated = [choice for choice in dict.fromkeys(ground.choices) if choice not in fed]
        self.stated = StatedWeights(stated)
        self._lay_out([*fed, *stated])
        exact = compiled(self._schedule, max_facts)
        self.circuit = (
            Circuit(*exact, self._leaves)
            if exact
            else Estimator(self._schedule, self._leaves, samples)
        )
        if not exact:
            log.warning(
                "The layer's diagram is too large, so its outputs are estimates, of which 999 in "
                "1,000 are within %.2g. More samples= narrow that, and a higher max_facts= may "
                "make them exact.",
                self.error,
            )

    @property
    def exact(self) -> bool:
        return isinstance(self.circuit, Circuit)

    @property
    def error(self) -> float:
        """What 999 in 1,000 outputs are within. It is 0 for an exact layer."""
        return self.circuit.error if isinstance(self.circuit, Estimator) else 0.0

    def forward(self, /, **inputs: Tensor) -> dict[str, Tensor]:
        """Each output's probabilities. The inputs' leading axes are the batch, and broadcast."""
        return self._results(inputs, logarithms=False)

    def log_probabilities(self, /, **inputs: Tensor) -> dict[str, Tensor]:
        """The same as logarithms, which hold down to 1e-300 whatever the inputs' precision."""
        return self._results(inputs, logarithms=True)

    def best_proof(self, output: str, fact: Any = None, /, **inputs: Tensor) -> Derivation | None:
        """The most probable proof of one fact of an output, for the inputs of one example.

        The fact is a value or a tuple, and by default the output's most probable one.
        """
        if output not in self._outputs:
            raise MollifierError(f"{output!r} is no output. Give one of {[*self._outputs]}.")
        facts = self._outputs[output].facts
        with torch.no_grad():
            leaves, batch, _ = self._leaves_of(inputs)
            if math.prod(batch) != 1:
                raise MollifierError(f"found a batch of shape {tuple(batch)}. Give one example.")
            likeliest = facts[int(self.log_probabilities(**inputs)[output].argmax())]
        if (atom := likeliest if fact is None else atom_of(output, fact)) not in facts:
            raise MollifierError(f"{atom} is not among the facts of the output {output}.")
        ground, weights = self._schedule.ground, self._weights(leaves[:, 0])
        (proof,) = best_proofs(Schedule(ground, [self._nodes[atom]]), weights, self._proofs)
        return Explainer(ground, weights).derivations(proof)[0] if proof else None

    def learned_weights(self) -> dict[str, float]:
        """The present value of each `t(…)` that an output depends on, by its clause's text."""
        used = (each.rule for found in self._schedule.ground.instances for each in found)
        weights = self.stated().tolist()
        return {
            str(Rule(rule.head, rule.body)): weights[self.stated.starts[rule.choice] + rule.option]
            for rule in dict.fromkeys(used)
            if rule and rule.choice and rule.choice.learned and rule.choice.learned[rule.option]
        }

    def extra_repr(self) -> str:
        ins, outs = (
            {n: p.shape for n, p in ports.items()} for ports in (self._inputs, self._outputs)
        )
        return f"inputs={ins}, outputs={outs}, exact={self.exact}"

    def _ground(self, theory: Theory, limit: int) -> tuple[Schedule, dict[Atom, int]]:
        facts = [fact for port in self._outputs.values() for fact in port.facts]
        ground, found = grounded_facts(theory, facts, limit)
        nodes = dict(zip(facts, found, strict=True))
        for name, port in self._outputs.items():
            if not any(ground.instances[nodes[fact]] for fact in port.facts):
                raise MollifierError(
                    f"the program derives no fact of the output {name}, such as {port.facts[0]}. "
                    "Check its name, its number of arguments and its values."
                )
        roots = [ground.observing(nodes[fact]) for fact in facts]
        return Schedule(ground, [*roots, ground.evidence]), nodes

    def _lay_out(self, choices: list[Choice]) -> None:
        """Leaves are the options of every choice, and after all those each one's `none`."""
        sizes = [len(choice.probabilities) for choice in choices]
        starts = list(accumulate(sizes, initial=0))
        leaves = {
            choice: [*range(starts[place], starts[place + 1]), starts[-1] + place]
            for place, choice in enumerate(choices)
        }
        self._leaves = {v: leaves[choice] for v, choice in enumerate(self._schedule.ground.choices)}
        self._choices = len(choices)
        self.register_buffer("_owners", owners_of(sizes), persistent=False)

    def _results(self, inputs: dict[str, Tensor], logarithms: bool) -> dict[str, Tensor]:
        leaves, batch, dtype = self._leaves_of(inputs)
        roots = self.circuit(leaves)
        found = roots[:-1] / roots[-1] if self._schedule.ground.observed else roots[:-1]
        # Rounding may leave a probability just out of range. Its gradient is still right.
        found = found.detach().clamp(0, 1) + (found - found.detach())
        if logarithms:
            found = found.clamp(min=torch.finfo(found.dtype).tiny).log()
        found = found.T.to(dtype)
        parts = found.split([math.prod(port.shape) for port in self._outputs.values()], 1)
        named = zip(self._outputs.items(), parts, strict=True)
        return {name: part.reshape(*batch, *port.shape) for (name, port), part in named}

    def _weights(self, leaves: Float[Tensor, " leaves"]) -> Weights:
        values = leaves.clamp(0, 1).tolist()
        return {variable: [values[leaf] for leaf in own] for variable, own in self._leaves.items()}

    def _leaves_of(
        self, inputs: dict[str, Tensor]
    ) -> tuple[Float[Tensor, "leaves batch"], torch.Size, torch.dtype]:
        batch, columns = self._columns(inputs)
        stated = self.stated()
        given = torch.cat(columns, 1) if columns else torch.zeros(1, 0, device=self._owners.device)
        dtype = given.dtype if given.is_floating_point() else torch.get_default_dtype()
        options = given.T.to(torch.float32 if given.is_mps else torch.float64)
        if len(stated):
            options = torch.cat([options, stated.to(options)[:, None].expand(-1, len(given))])
        ones = options.new_ones(self._choices, len(given))
        leaves = torch.cat(
            [options, ones.index_add(0, self._owners.to(ones.device), options, alpha=-1)]
        )
        by_columns(self._check, leaves.detach().amin(1, keepdim=True) if len(given) else leaves)
        return leaves, batch, dtype

    def _columns(self, inputs: dict[str, Tensor]) -> tuple[torch.Size, list[Tensor]]:
        """The shape of the batch, and each input with a row for each example."""
        if inputs.keys() != self._inputs.keys():
            raise MollifierError(f"the layer takes {[*self._inputs]}, but was given {[*inputs]}.")
        tensors, batches = [], set()
        for name, port in self._inputs.items():
            tensors.append(tensor := torch.as_tensor(inputs[name]))
            if tensor.shape[-len(port.shape) :] != port.shape:
                raise MollifierError(
                    f"{name} has shape {tuple(tensor.shape)}, but its facts need a shape that "
                    f"ends in {port.shape}. Give one probability for each fact."
                )
            batches.add(tensor.shape[: -len(port.shape)])
        if len(batches) == 1:
            (batch,) = batches
        else:
            try:
                batch = torch.broadcast_shapes(*batches)
            except RuntimeError:
                shapes = " and ".join(sorted(str(tuple(each)) for each in batches))
                raise MollifierError(f"the inputs' batches differ in shape: {shapes}.") from None
            ports = zip(tensors, self._inputs.values(), strict=True)
            tensors = [tensor.expand(*batch, *port.shape) for tensor, port in ports]
        sizes = (math.prod(port.shape) for port in self._inputs.values())
        return batch, [
            t.reshape(batch.numel(), size) for t, size in zip(tensors, sizes, strict=True)
        ]

    def _check(self, least: Array) -> Array:
        """Refuse inputs of which some leaf's least value is below zero."""
        wrong = (least < -_SLACK).nonzero()[0]
        if len(wrong):
            owners = [*self._owners.tolist(), *range(self._choices)]
            names = [name for name, port in self._inputs.items() for _ in port.groups]
            raise MollifierError(
                f"{names[owners[wrong[0]]]} does not hold probabilities: each must be from 0 to 1, "
                "and those of a OneOf may add up to 1 at most. Apply sigmoid, or softmax for a "
                "OneOf."
            )
        return least
