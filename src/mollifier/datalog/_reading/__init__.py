"""Users' files, tables and databases to facts. `docs/reading-data.md` is the manual.

`sources` is the front door. `formats` opens a source, with a library's parser, as `RawTable`s of
text. `edges`, `nodes`, `database` and `annotations` decide what their columns mean and give
`Contents`, which are joined and numbered as `Facts`.

Names are imported on first use, so the exact solver reads a program without Polars.
"""

from typing import TYPE_CHECKING

from mollifier._runtime.lazy import exports

if TYPE_CHECKING:
    from mollifier.datalog._reading.sources import (
        Source as Source,
        Sources as Sources,
        kept_apart as kept_apart,
        read as read,
        read_false as read_false,
        read_labels as read_labels,
        read_mentions as read_mentions,
        read_names as read_names,
        read_queries as read_queries,
    )
else:
    _NAMES = (
        "Source Sources kept_apart read read_false read_labels read_mentions read_names "
        "read_queries"
    )
    __all__, __getattr__, __dir__ = exports(__name__, {"sources": _NAMES})
