"""NetworkX graphs, and the files that NetworkX parses: GraphML, GEXF, GML and node-link JSON."""

import io
from typing import Any
from xml.etree.ElementTree import ParseError

from mollifier._runtime.lazy import require
from mollifier.datalog._reading.columns import FACTS, requested
from mollifier.datalog._reading.contents import Contents
from mollifier.datalog._reading.edges import EDGE, edges
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.frames import from_records, text_of
from mollifier.datalog._reading.nodes import nodes
from mollifier.datalog._reading.options import Options
from mollifier.errors import MollifierError

GRAPH = "the graph"

_DRAWING = ("viz", "graphics", "pos", "x", "y", "r", "g", "b", "size")  # Gephi's and yEd's.


def is_graph(source: object) -> bool:
    return hasattr(source, "is_multigraph") and hasattr(source, "edges")


def is_node_link(value: object) -> bool:
    return isinstance(value, dict) and "nodes" in value and bool({"links", "edges"} & set(value))


def parsed_graph(file: File, node_link: Any = None) -> Any:
    """The graph in a file, or in the JSON value that it holds."""
    nx = require("networkx", "graphs")
    try:
        if node_link:
            key = "links" if "links" in node_link else "edges"
            return nx.node_link_graph(node_link, directed=True, edges=key)
        if file.suffix == ".gml":
            graph = nx.parse_gml(file.text(), label="id")
            labels = nx.get_node_attributes(graph, "label")
            are_names = len(set(labels.values())) == len(graph)  # As NetworkX writes them.
            return nx.relabel_nodes(graph, labels) if are_names else graph
        if file.suffix == ".gexf" or b"<gexf" in file.start:
            return nx.read_gexf(io.BytesIO(file.data))
        return nx.read_graphml(io.BytesIO(file.data), force_multigraph=True)
    except (ParseError, nx.NetworkXError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise MollifierError(
            f"cannot read {file.name} as a graph: it is cut short or damaged ({error}). "
            "Export it again."
        ) from None


def graph_contents(name: str, graph: Any, options: Options) -> Contents:
    """A fact for each edge, and what the nodes' attributes say, as a table of nodes would."""
    parts = []
    if graph.number_of_edges():
        parts.append(_edges(name, graph, options).saying("Edges:"))
    described = [{"~id": text_of(node)} | _attributes(data) for node, data in graph.nodes.data()]
    if any(len(record) > 1 for record in described):
        parts.append(nodes(from_records(f"{name}, nodes", described), options).saying("Nodes:"))
    return Contents.joined(parts)


def _attributes(data: dict[Any, Any]) -> dict[Any, Any]:
    is_drawn = "viz" in data or "graphics" in data or {"r", "g", "b"} <= data.keys()
    return {key: value for key, value in data.items() if not (is_drawn and key in _DRAWING)}


def _edges(name: str, graph: Any, options: Options) -> Contents:
    found = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
    records = []
    for source, target, *key, data in found:
        record = {"~from": text_of(source), "~to": text_of(target)} | _attributes(data)
        if name == GRAPH and key and isinstance(key[0], str):  # People key edges by relation.
            record.setdefault("key", key[0])
        records.append(record)
        if not graph.is_directed():
            records.append(record | {"~from": record["~to"], "~to": record["~from"]})
    attributes = list(dict.fromkeys(key for record in records for key in record))[2:]
    relation = _relation(name, list(map(str, attributes)), records, options)
    for record in records:
        record[relation] = text_of(record.get(relation)) or EDGE
    contents = edges(from_records(f"{name}, edges", records), ["~from", relation, "~to"])
    both_ways = ["An undirected edge is a fact in each direction."] * (not graph.is_directed())
    return contents.saying(*both_ways)


def _relation(
    name: str, attributes: list[str], records: list[dict[str, Any]], options: Options
) -> str:
    """The attribute that names each edge's relation: the middle of --columns, or a usual one."""
    chosen = [word for word in requested(options.columns)[1:2] if word in attributes]
    worded = [key for key in attributes if any(type(each.get(key)) is str for each in records)]
    usual = [worded[place] for place in FACTS.candidates(worded)[1]]
    if found := chosen or usual or [key for key in worded if key == "key"]:
        return found[0]
    for key in [] if options.columns else worded:
        if 2 * len({str(record.get(key)) for record in records}) <= len(records) and key != "id":
            raise MollifierError(
                f"{name}: its edges name no relation, but their attribute {key!r} could be one. "
                f"If so, give --columns source,{key},target; if not, --columns source,target."
            )
    return "relation"
