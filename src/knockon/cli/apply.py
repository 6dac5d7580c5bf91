from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from knockon.cli.output import require_destination, tell


def apply(
    policy: Path,
    table: Path,
    /,
    *,
    out: Path,
    graph: Path | None = None,
    directed: Annotated[bool | None, Parameter(negative="--undirected")] = None,
    edge_type: str | None = None,
    edge_weight: str | None = None,
) -> None:
    """Write a saved policy's action for each row of a new table.

    Parameters
    ----------
    policy
        A file from knockon learn.
    table
        The rows to act on, with the log's ids and covariates.
    out
        The CSV, TSV or Parquet file to write.
    graph
        An edge list to use in place of the stored graph.
    directed
        Directed: the second column affects the first, and not the reverse.
    edge_type
        The edge list's column of types.
    edge_weight
        The edge list's column of weights.
    """
    import knockon
    from knockon.io.export import write_table
    from knockon.io.graphs.maps import is_map

    require_destination(out, policy, table, graph)
    loaded = knockon.load_policy(policy)
    links: Any = graph  # a map is read once the table's ids are known, which tell where it keeps them
    if graph is not None and not is_map(graph):
        links = knockon.Graph.from_edges(
            graph, directed=directed, edge_type=edge_type, edge_weight=edge_weight
        )
    columns = loaded.actions_table(table, links, progress=tell)
    write_table(out, columns)
    tell(f"Wrote {len(next(iter(columns.values()))):,} actions to {out}.")
