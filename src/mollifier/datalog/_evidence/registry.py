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
    for name, kind in KINDS.items():
        if name in (named or KINDS) and name not in kinds_in(settings.without):
            choice = kind.is_possible(task) and (Choice() if named else kind.choose(task))
            chosen |= {name: choice} if choice else {}
    if not chosen:
        raise MollifierError("the settings leave no kind of evidence. Name one in `evidence`.")
    return chosen
