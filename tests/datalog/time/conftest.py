import datetime as dt
import random

import polars as pl
import pytest

from mollifier import datalog
from mollifier._runtime.datasets import example

STOPS = r"stops(C) :- \+ 'orders.customer_id'(_, C)"


@pytest.fixture(scope="session")
def visits():
    """Whoever is invited mostly visits the next day. Offices in one town write to each other."""
    rng, rows = random.Random(0), []
    offices = [f"{kind}_{town}" for kind in ("port", "bank", "mill") for town in "abcdefgh"]
    offices = [name + name[-1] * 2 for name in offices]
    for day in range(40):
        today, tomorrow = (dt.date(2024, 1, 1) + dt.timedelta(day + n) for n in (0, 1))
        for _ in range(4):
            host, guest = rng.sample(offices[: 12 + day], 2)
            rows.append((host, "invites", guest, today))
            rows += [(guest, "visits", host, tomorrow)] * (rng.random() < 0.9)
            rows += [(host, "writes", rng.choice(offices[offices.index(host) % 8 :: 8]), today)] * 2
    return pl.DataFrame(rows, ["subject", "relation", "object", "day"], orient="row")


@pytest.fixture(scope="session")
def links(visits):
    return datalog.train(visits.filter(pl.col("day") < dt.date(2024, 2, 5)), when="day", threads=1)


@pytest.fixture(scope="session")
def shop():
    return example("datalog/shop")


@pytest.fixture(scope="session")
def churn(shop):
    when = ["orders.placed", "customers.joined"]
    return datalog.train(shop, when=when, outcomes=STOPS, within="60d", threads=1)
