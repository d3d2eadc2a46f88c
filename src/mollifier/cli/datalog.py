"""`mollifier datalog`."""

from mollifier.cli import (
    _datalog_fill,
    _datalog_read,
    _datalog_run,
    _datalog_time,
    _datalog_train,
    _datalog_use,
)
from mollifier.cli._common import Commands, add_group


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "datalog", "Complete a table or a knowledge graph, with proofs.")
    for module in (_datalog_read, _datalog_fill, _datalog_train, _datalog_use, _datalog_run):
        module.add_commands(group)
    _datalog_time.add_commands(group)  # It adds options to the commands above.
