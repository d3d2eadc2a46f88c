"""`mollifier datalog`."""

import importlib
import importlib.util

from mollifier.cli._common import Commands, add_group

# A later module may add options to the commands of an earlier one, through `commands.choices`.
_MODULES = ("read", "fill", "train", "use", "run", "time")


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "datalog", "Complete a table or a knowledge graph, with proofs.")
    for name in (f"mollifier.cli._datalog_{each}" for each in _MODULES):
        if importlib.util.find_spec(name):
            importlib.import_module(name).add_commands(group)
