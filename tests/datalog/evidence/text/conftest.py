import numpy as np
import pytest

WORDS = {
    "tree": ["bark", "timber", "branches", "acorns", "deciduous"],
    "fish": ["fins", "gills", "scales", "river", "spawning"],
    "bird": ["wings", "feathers", "beak", "nesting", "migratory"],
    "tool": ["handle", "blade", "steel", "workshop", "cutting"],
}
FILLERS = ["small", "large", "common", "rare", "northern", "southern", "grey", "brown"]


@pytest.fixture(scope="session")
def things():
    """Facts and texts of 400 things, whose kinds only their descriptions tell."""
    rng, facts, texts = np.random.default_rng(0), [], {}
    for number in range(400):
        kind = [*WORDS][number % len(WORDS)]
        words = [*rng.choice(FILLERS, 2, replace=False), *rng.choice(WORDS[kind], 2, replace=False)]
        facts.append((f"t{number}", "kind", kind))
        texts[f"t{number}"] = "item {}, a {} {} one with {} and {}".format(number, *words)
    return facts, texts
