"""A generated shop, some of whose customers lose interest and then stop buying.

    python benchmarks/shop.py FOLDER [--customers 200] [--seed 0]

The defaults give the bundled example. A late delivery or an unsolved complaint makes it likelier
that a customer cools. One who has cooled orders less, and less often, and mostly leaves.
"""

import argparse
import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl

START, DAYS = dt.date(2023, 1, 1), 730


def write_shop(folder, customers=200, seed=0):
    random = np.random.default_rng(seed)
    people, orders, complaints = [], [], []
    for customer in range(1, customers + 1):
        day = int(random.integers(DAYS - 60))
        plan, region = random.choice(["basic", "plus"]), random.choice(["north", "south", "west"])
        people.append((customer, plan, region, _date(day)))
        wait, basket, has_cooled = random.uniform(9, 24), random.uniform(25, 90), False
        while day < DAYS:
            delivery = int(
                random.integers(7, 15) if random.random() < 0.1 else random.integers(1, 4)
            )
            total = round(basket * random.lognormal(0, 0.2) * (0.5 if has_cooled else 1), 2)
            orders.append((customer, _date(day), _date(day + delivery), total))
            annoyance = (0.015 if plan == "basic" else 0.005) + 0.15 * (delivery > 6)
            if random.random() < 0.08 and day + delivery < DAYS:
                is_solved = random.random() < 0.6
                complaints.append((customer, _date(day + delivery), "yes" if is_solved else "no"))
                annoyance += 0 if is_solved else 0.5
            if has_cooled and random.random() < 0.45:
                break
            has_cooled = has_cooled or random.random() < annoyance
            day += 1 + int(random.gamma(4, wait * (1.6 if has_cooled else 1) / 4))
    folder.mkdir(parents=True, exist_ok=True)
    columns = ["customer_id", "plan", "region", "joined"]
    pl.DataFrame(people, columns, orient="row").write_csv(folder / "customers.csv")
    for name, rows, columns in (
        ("order", orders, ["customer_id", "placed", "delivered", "total"]),
        ("complaint", complaints, ["customer_id", "made", "solved"]),
    ):
        table = pl.DataFrame(rows, columns, orient="row").sort(columns[1], maintain_order=True)
        table.with_row_index(f"{name}_id", 1).write_csv(folder / f"{name}s.csv")
    return folder


def _date(day):
    """Nothing, for a day that has not come yet."""
    return str(START + dt.timedelta(day)) if day < DAYS else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--customers", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    write_shop(**vars(parser.parse_args()))
