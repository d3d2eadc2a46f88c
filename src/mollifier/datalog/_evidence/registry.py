"""The kinds of evidence by name, and which of them a task calls for."""

from mollifier.datalog._evidence import chained, known, priors
from mollifier.datalog._evidence.constants import evidence as constants
from mollifier.datalog._evidence.paths import kind as paths
from mollifier.datalog._evidence.protocol import Choice, Task
from mollifier.datalog._evidence.similar import evidence as similar
from mollifier.datalog._evidence.soft import kind as soft
from mollifier.datalog._evidence.text import evidence as text
from mollifier.datalog._evidence.text.vectors import kind as vectors
from mollifier.datalog._evidence.values import kind as values
from mollifier.datalog._settings.prover import Settings, kinds_in
from mollifier.errors import MollifierError

# In the order that they are learned.
KINDS = {
    "priors": priors.KIND,
    "known": known.KIND,
    "rules": paths.KIND,
    "chain": chained.KIND,
    "values": values.KIND,
    "similar": similar.KIND,
    "constants": constants.KIND,
    "text": text.KIND,
    "vectors": vectors.KIND,
    "soft": soft.KIND,
}

# These hold the whole graph in memory, at hundreds of bytes a fact.
_MOST_FACTS = {"chain": 2_000_000, "similar": 16_000_000, "constants": 16_000_000}


def check_names(settings: Settings) -> None:
    for name in {*kinds_in(settings.evidence), *kinds_in(settings.without)} - KINDS.keys():
        raise MollifierError(
            f"unknown kind of evidence {name!r}. The kinds are {', '.join(KINDS)}."
        )


def choose(task: Task) -> dict[str, Choice]:
    """The kinds to learn: those that the settings name, or else those that ask to take part."""
    settings = task.settings
    if settings.preset != "default":
        return {"soft": Choice(reason=f"the preset is {settings.preset}")}
    named, chosen = kinds_in(settings.evidence), dict[str, Choice]()
    left_out = [*kinds_in(settings.without), *_too_large(task)]
    for name, kind in KINDS.items():
        if name in (named or KINDS) and name not in left_out:
            choice = kind.is_possible(task) and (Choice() if named else kind.choose(task))
            chosen |= {name: choice} if choice else {}
    if not chosen:
        raise MollifierError("the settings leave no kind of evidence. Name one in `evidence`.")
    return chosen


def notes(task: Task) -> list[str]:
    """What to say of the kinds that the graph's size rules out."""
    if not (names := _too_large(task)):
        return []
    return [
        f"Leaving out {', '.join(names)}: on so large a graph, that needs much memory. "
        "The setting `evidence` can ask for it."
    ]


def _too_large(task: Task) -> list[str]:
    settings = task.settings
    if settings.evidence or settings.preset != "default":
        return []
    decided = [*kinds_in(settings.without), *["chain"] * bool(settings.chain)]
    return [n for n, most in _MOST_FACTS.items() if task.graph.size > most and n not in decided]
