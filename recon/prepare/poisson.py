"""Weighted least squares on the edges of a graph, by aggregation multigrid (Notay 2010).

The weights span many orders of magnitude, so coarse nodes follow the heavy edges rather than the pixel grid. They
then never straddle a cut, and a piece that is almost loose moves as a whole in one step.
"""

import numpy as np
from jaxtyping import Float, Int
from numpy import ndarray

from recon.kernels.compiling import cached_jit

# Each node is held to its value this weakly, which settles the constant that differences leave free.
DAMPING = 1e-11
# An edge lighter than this share of a node's heaviest does not merge its ends.
STRONG = 0.25
# Levels smaller than this get one step, as a second costs more in calls than it gains.
SMALL = 200

kernel = cached_jit()


Graph = tuple[Int[ndarray, " nodes+1"], Int[ndarray, " links"], Float[ndarray, " links"], Float[ndarray, " nodes"]]
"""Where each node's links start; their far ends and weights, each edge listed from both ends; and the diagonal."""


class Poisson:
    """Fits values at nodes to their differences along fixed edges, under weights that may change."""

    def __init__(self, first: Int[ndarray, " edges"], second: Int[ndarray, " edges"], nodes: int) -> None:
        self.first, self.second, self.nodes = first, second, nodes
        self.start, order = _group(np.concatenate([first, second]).astype(np.uint32), nodes)
        self.neighbour = np.concatenate([second, first]).astype(np.uint32)[order]
        self.edge = np.tile(np.arange(len(first)), 2)[order]

    def solve(self, differences: Float[ndarray, " edges"], weights: Float[ndarray, " edges"], steps: int) -> ndarray:
        """Approaches the x that minimises the sum of weights * (x[second] - x[first] - differences) ** 2."""
        links, damping, levels = (self.start, self.neighbour, weights[self.edge]), np.full(self.nodes, DAMPING), []
        while len(damping):
            diagonal, parent, parents = _aggregate(*links, damping)
            levels.append(((*links, diagonal), parent, parents))
            links, damping = _contract(*links, damping, parent, parents)
        flow = weights * differences
        load = np.bincount(self.second, flow, self.nodes) - np.bincount(self.first, flow, self.nodes)
        return _descend(levels, load.astype(np.float64), steps)


def _descend(levels: list[tuple[Graph, ndarray, int]], residual: ndarray, steps: int) -> ndarray:
    """Flexible conjugate gradients, preconditioned by the same on the next level. Overwrites the residual."""
    graph, parent, parents = levels[0]
    solution, direction, image = np.zeros((3, len(residual)))
    for _ in range(steps):
        guess, coarse = _sweep_down(graph, residual, parent, parents)
        if parents:
            coarse[:-1] = _descend(levels[1:], coarse[:-1], 2 if SMALL < parents < len(residual) / 2.5 else 1)
        _sweep_up(graph, residual, parent, coarse, guess)
        _step(graph, guess, solution, residual, direction, image)
    return solution


@kernel
def _group(label: ndarray, count: int) -> tuple[ndarray, ndarray]:
    """A counting sort: where each label starts, and the order. Labels equal to the count come last."""
    start = np.zeros(count + 3, np.uint32)
    for value in label:
        start[value + 2] += 1
    for value in range(count + 2):
        start[value + 1] += start[value]
    order = np.empty(len(label), np.uint32)
    for index, value in enumerate(label):
        order[start[value + 1]] = index
        start[value + 1] += 1
    return start[: count + 1], order


@kernel
def _aggregate(start: ndarray, neighbour: ndarray, weight: ndarray, damping: ndarray) -> tuple[ndarray, ndarray, int]:
    """The diagonal, each node's parent, and the count of parents, which a lone node gets in place of one.

    Each free node takes its free strong neighbours, or else joins its strongest.
    """
    nodes, diagonal = len(damping), damping.copy()
    limit, parent, count = np.zeros(nodes), np.full(nodes, nodes, np.uint32), 0
    for i in range(nodes):
        for k in range(start[i], start[i + 1]):
            limit[i] = max(limit[i], STRONG * weight[k])
            diagonal[i] += weight[k]
    for i in range(nodes):
        if parent[i] < nodes or start[i] == start[i + 1]:
            continue
        strongest = start[i]
        for k in range(start[i], start[i + 1]):
            j = neighbour[k]
            if weight[k] > weight[strongest]:
                strongest = k
            if parent[j] == nodes and weight[k] >= max(limit[i], limit[j]):
                parent[i] = parent[j] = count
        if parent[i] == nodes:
            j = neighbour[strongest]
            if parent[j] == nodes:
                parent[j] = count
            parent[i] = parent[j]
        count += parent[i] == count
    return diagonal, np.minimum(parent, np.uint32(count)), count


@kernel
def _contract(
    start: ndarray, neighbour: ndarray, weight: ndarray, damping: ndarray, parent: ndarray, parents: int
) -> tuple[tuple[ndarray, ndarray, ndarray], ndarray]:
    """The links and damping of the parents, which sum those of their children."""
    eldest, children = _group(parent, parents)
    new_start, new_damping = np.zeros(parents + 1, np.uint32), np.zeros(parents)
    new_neighbour, new_weight = np.empty_like(neighbour), np.empty_like(weight)
    slot, links = np.full(parents, -1), 0
    for p in range(parents):
        for child in range(eldest[p], eldest[p + 1]):
            i = children[child]
            new_damping[p] += damping[i]
            for k in range(start[i], start[i + 1]):
                q = parent[neighbour[k]]
                if q == p:
                    continue
                if slot[q] < new_start[p]:
                    slot[q], new_neighbour[links], new_weight[links] = links, q, weight[k]
                    links += 1
                else:
                    new_weight[slot[q]] += weight[k]
        new_start[p + 1] = links
    return (new_start, new_neighbour[:links], new_weight[:links]), new_damping


@kernel
def _sweep_down(graph: Graph, load: ndarray, parent: ndarray, parents: int) -> tuple[ndarray, ndarray]:
    """Gauss-Seidel from zero, and the residual that it leaves, summed by parent."""
    start, neighbour, weight, diagonal = graph
    guess, residual, coarse = np.empty(len(load)), load.copy(), np.zeros(parents + 1)
    for i in range(len(load)):
        guess[i] = value = residual[i] * (1 / diagonal[i])
        residual[i] = 0
        for k in range(start[i], start[i + 1]):
            residual[neighbour[k]] += weight[k] * value
    for i in range(len(load)):
        coarse[parent[i]] += residual[i]
    coarse[parents] = 0
    return guess, coarse


@kernel
def _sweep_up(graph: Graph, load: ndarray, parent: ndarray, coarse: ndarray, guess: ndarray) -> None:
    """Add the parents' correction, then Gauss-Seidel backward."""
    start, neighbour, weight, diagonal = graph
    for i in range(len(load)):
        guess[i] += coarse[parent[i]]
    for i in range(len(load) - 1, -1, -1):
        total = load[i]
        for k in range(start[i], start[i + 1]):
            total += weight[k] * guess[neighbour[k]]
        guess[i] = total * (1 / diagonal[i])


@kernel
def _step(graph: Graph, guess: ndarray, total: ndarray, residual: ndarray, direction: ndarray, image: ndarray) -> None:
    """Make the guess conjugate to the last direction, and go to the minimum along it. Image is matrix @ direction."""
    start, neighbour, weight, diagonal = graph
    overlap = curvature = 0.0
    for i in range(len(guess)):
        overlap += guess[i] * image[i]
        curvature += direction[i] * image[i]
    keep = -overlap / curvature if curvature > 0 else 0.0
    slope = curvature = 0.0
    for i in range(len(guess)):
        product = diagonal[i] * guess[i]
        for k in range(start[i], start[i + 1]):
            product -= weight[k] * guess[neighbour[k]]
        direction[i] = guess[i] + keep * direction[i]
        image[i] = product + keep * image[i]
        slope += direction[i] * residual[i]
        curvature += direction[i] * image[i]
    length = slope / curvature if curvature > 0 else 0.0
    for i in range(len(guess)):
        total[i] += length * direction[i]
        residual[i] -= length * image[i]
