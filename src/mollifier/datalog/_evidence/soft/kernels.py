"""The search's inner loops. Each works on flat arrays, and its caller allocates the results."""

import numpy as np

from mollifier._runtime.jit import helper, kernel
from mollifier.datalog._graph.edges import Edges

# The ways that `join` can combine two scores.
MIN = 0
TIMES = 1
PLUS = 2


@kernel
def join(
    groups: np.ndarray,
    left_score: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    right_key: np.ndarray,
    right_score: np.ndarray,
    operation: int,
    floor: float,
    keep_all: bool,
    row_of_key: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
    scores: np.ndarray,
) -> tuple[int, int]:
    """Pair each left row with the right rows from its `first` to its `last`.

    Pairs that share their left row's group and their right row's key make one row of the result.
    Either all of them are kept, or the best. `rows` receives (group, key), and `pairs` receives
    (left, right, row) beside their `scores`. Returns how many there are of each.
    """
    row_count = pair_count = first_row = 0
    for left in range(len(groups)):
        if left and groups[left] != groups[left - 1]:
            first_row = row_count
        ours = left_score[left]
        for right in range(first[left], last[left]):
            theirs = right_score[right]
            if operation == MIN:
                score = min(ours, theirs)
            else:
                score = ours * theirs if operation == TIMES else ours + theirs
            if score <= floor:
                continue
            key = right_key[right]
            row = pair = row_of_key[key]
            is_new = row < first_row
            if is_new:
                row = row_of_key[key] = row_count
                rows[0, row], rows[1, row] = groups[left], key
                row_count += 1
            if is_new or keep_all:
                pair = pair_count
                pair_count += 1
            elif score <= scores[pair]:
                continue
            pairs[0, pair], pairs[1, pair], pairs[2, pair], scores[pair] = left, right, row, score
    return row_count, pair_count


@kernel
def nearest_runs(
    edges: Edges,
    run_end: np.ndarray,
    edge_score: np.ndarray,
    relation_score: np.ndarray,
    neighbours: np.ndarray,
    neighbour_score: np.ndarray,
    predicates: np.ndarray,
    sources: np.ndarray,
    side: int,
    operation: int,
    scores: np.ndarray,
    runs: np.ndarray,
) -> None:
    """Equation 4.10, over *runs*: the edges that leave one entity by one relation.

    Scores are negated squared distances, and a hidden edge scores −∞. Each goal's row of `runs`
    receives the first edges of its nearest runs.
    """
    for goal in range(len(sources)):
        source = sources[goal]
        for place in range(neighbours.shape[1]):
            entity, ours = neighbours[source, place], neighbour_score[source, place]
            if ours <= scores[goal, 0]:
                break
            run = edges.start[entity]
            while run < edges.start[entity + 1]:
                direction, end = edges.direction[run], run_end[run]
                theirs = relation_score[predicates[goal], direction >> 1]
                score = min(ours, theirs) if operation == MIN else ours + theirs
                if direction & 1 == side and score > scores[goal, 0]:
                    for edge in range(run, end):
                        if edge_score[edge] == 0:
                            _offer(scores, runs, goal, score, run)
                            break
                run = end


@kernel
def best_in_groups(
    starts: np.ndarray, values: np.ndarray, scores: np.ndarray, places: np.ndarray
) -> None:
    """Fill each row of `scores` with its group's greatest values, the least of them first."""
    for group in range(len(starts) - 1):
        least = scores[group, 0]
        for place in range(starts[group], starts[group + 1]):
            if values[place] > least:
                _offer(scores, places, group, values[place], place)
                least = scores[group, 0]


@helper
def _offer(scores: np.ndarray, items: np.ndarray, heap: int, score: float, item: int) -> None:
    """Put `item` in place of the least member of a heap."""
    size, parent = scores.shape[1], 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and scores[heap, child + 1] < scores[heap, child]:
            child += 1
        if scores[heap, child] >= score:
            break
        scores[heap, parent], items[heap, parent] = scores[heap, child], items[heap, child]
        parent = child
    scores[heap, parent], items[heap, parent] = score, item
