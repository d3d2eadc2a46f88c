"""What keys reach from a row, as features: its parents' cells, and summaries of its children.

    database = Database(facts.tables)
    chosen = plan(database, "Customer")          # Once. A model saves these records.
    found = features(database, chosen, "Customer", rows)

With `when` for the database and a time for each example, every feature is as of that time.
"""

from mollifier.datalog._cells.aggregates.computing import features
from mollifier.datalog._cells.aggregates.database import Database
from mollifier.datalog._cells.aggregates.planning import Aggregate, plan

__all__ = ["Aggregate", "Database", "features", "plan"]
