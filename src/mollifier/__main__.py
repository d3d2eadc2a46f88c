"""`python -m mollifier`, which is also how `torchrun` starts the command."""

from mollifier.cli import main

raise SystemExit(main())
