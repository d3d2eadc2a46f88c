"""WN18, WN18RR and FB122 (§4.4.4): Tables 4.8 to 4.11."""

import time
from collections.abc import Iterator

from mollifier.reproduce._graphs import Figures, figures, means, rank, train_on
from mollifier.reproduce._rows import Plan, Row

_PARTS = {"WN18": (), "WN18RR": (), "FB122": ("I", "II")}
_THESIS = {
    "WN18": {"MRR": 0.940, "hits@1": 0.938, "hits@3": 0.943, "hits@10": 0.944},
    "WN18RR": {"MRR": 0.434, "hits@1": 0.410, "hits@3": 0.442, "hits@10": 0.484},
    "FB122": {"MRR": 0.684, "hits@3": 0.697, "hits@10": 0.733},
    "FB122 Test-I": {"MRR": 0.314, "hits@3": 0.338, "hits@10": 0.415},
    "FB122 Test-II": {"MRR": 0.987, "hits@3": 0.990, "hits@10": 0.992},
}
_BY_RELATION = {
    "WN18": {
        "_also_see": 0.554,
        "_derivationally_related_form": 0.035,
        "_has_part": 0.680,
        "_hypernym": 0.934,
        "_hyponym": 0.937,
        "_instance_hypernym": 0.645,
        "_instance_hyponym": 0.490,
        "_member_holonym": 0.912,
        "_member_meronym": 0.614,
        "_member_of_domain_region": 0.417,
        "_member_of_domain_topic": 0.722,
        "_member_of_domain_usage": 0.769,
        "_part_of": 0.921,
        "_similar_to": 1.000,
        "_synset_domain_region_of": 0.362,
        "_synset_domain_topic_of": 0.771,
        "_synset_domain_usage_of": 0.775,
        "_verb_group": 0.951,
    },
    "WN18RR": {
        "_also_see": 0.593,
        "_derivationally_related_form": 0.934,
        "_has_part": 0.046,
        "_hypernym": 0.022,
        "_instance_hypernym": 0.093,
        "_member_meronym": 0.055,
        "_member_of_domain_region": 0.011,
        "_member_of_domain_usage": 0.030,
        "_similar_to": 0.764,
        "_synset_domain_topic_of": 0.042,
        "_verb_group": 0.893,
    },
}


def run(plan: Plan) -> Iterator[Row]:
    names = [name for name in _PARTS if plan.wants(name)]
    exact = [name for name in names if name.casefold() == (plan.only or "").casefold()]
    for name in exact or names:  # WN18 alone can be asked for, though WN18RR holds its name.
        runs = [_measure(name, plan, seed) for seed in plan.seeds(1)]
        for task in runs[0]:
            relation = task.removeprefix(f"{name} ")
            mrr = _BY_RELATION.get(name, {}).get(relation)
            thesis = _THESIS.get(task, {} if mrr is None else {"MRR": mrr})
            yield from means(task, [run[task] for run in runs], thesis)


def _measure(name: str, plan: Plan, seed: int) -> dict[str, Figures]:
    folder, start = name.lower(), time.perf_counter()
    model = train_on(name, folder, plan, seed)
    whole = rank(model, folder, plan)
    found = {name: figures(whole) | {"seconds to train and rank": time.perf_counter() - start}}
    for part in _PARTS[name]:
        found[f"{name} Test-{part}"] = figures(rank(model, folder, plan, f"test-{part}"))
    return found | {f"{name} {r}": {"MRR": each.mrr} for r, each in whole.relations.items()}
