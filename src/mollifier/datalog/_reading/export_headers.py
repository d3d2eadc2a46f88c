"""The headers of graph databases' exports: Neo4j's import tables, APOC's, and Gremlin's."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

Role = Literal["ID", "LABEL", "START_ID", "END_ID", "TYPE", "IGNORE", "property"]

_APOC: dict[str, Role] = {"_id": "ID", "_labels": "LABEL", "_type": "TYPE"}
_APOC |= {"_start": "START_ID", "_end": "END_ID"}
_GREMLIN: dict[str, Role] = {"~id": "ID", "~label": "LABEL", "~from": "START_ID", "~to": "END_ID"}
_ROLES = "ID|LABEL|START_ID|END_ID|TYPE|IGNORE"
# After a name the role is in capitals, since `rdfs:label` and `dc:type` head ordinary columns.
_RESERVED = re.compile(
    rf"(?s)(?:(.+?):({_ROLES})|:((?i:{_ROLES})))((?:\(.*?\)|\{{.*\}})*)(?::\w+)?"
)
_TYPED = re.compile(
    r"(?is)(.+):((?:int|long|float|double|boolean|bool|byte|short|char|string|point|duration|vector"
    r"|(?:local)?(?:date|time|datetime)))(?:\(\w+\))?(\[\])?(?:\{.*\})?"
)


class Field(NamedTuple):
    """A column's meaning. `id:ID(Person){id-type:long}` has a name, a role, a space and a type."""

    name: str
    role: Role = "property"
    type: str = ""  # In lower case, and with `[]` after it for an array.
    space: str = ""
    label: str = ""  # The label that an ID's header gives to all its nodes.


def field(written: str) -> Field:
    if role := _GREMLIN.get(written) or _APOC.get(re.sub(r":(?:id|label)$", "", written)):
        return Field("", role)
    if found := _RESERVED.fullmatch(written):
        space = re.search(r"\((.*?)\)", re.sub(r"\{.*\}", "", found[4]))
        options = dict(re.findall(r"""([\w-]+)\s*:\s*["']?([^,}"']*[^,}"'\s])""", found[4]))
        kind, label = options.get("id-type", "").lower(), options.get("label", "")
        role = (found[2] or found[3]).upper()  # type: ignore[assignment]
        return Field(found[1] or "", role, kind, space[1] if space else "", label)  # type: ignore[arg-type]
    if found := _TYPED.fullmatch(written):
        return Field(found[1], type=found[2].lower() + (found[3] or ""))
    return Field(written)


def is_export(header: Sequence[str]) -> bool:
    """Whether a header has the columns that a graph database reserves for nodes or for edges."""
    roles = {field(name).role for name in header}
    if {"START_ID", "END_ID"} <= roles:
        return True
    return "ID" in roles and ("LABEL" in roles or "_id" not in header)  # MongoDB has `_id` too.
