from mollifier.cli._common import Commands


def add_commands(commands: Commands) -> None: ...
