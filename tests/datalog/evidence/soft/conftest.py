import random

import pytest

from mollifier import datalog


@pytest.fixture(scope="session")
def family():
    """Thirty people in a tree, and five `grandparent` facts that are left out of it."""
    rng = random.Random(0)
    parents = {f"p{child}": f"p{rng.randrange(max(0, child - 6), child)}" for child in range(1, 30)}
    rows = [(child, "parent", parent) for child, parent in parents.items()]
    rows += [(parent, "child", child) for child, parent in parents.items()]
    grand = [(c, "grandparent", parents[p]) for c, p in parents.items() if p in parents]
    rng.shuffle(grand)
    return datalog.read(rows + grand[5:]), grand[:5]
