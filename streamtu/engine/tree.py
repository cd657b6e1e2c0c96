"""The fixed tree that merges summaries. Its shape follows from the number of pieces, whatever order they finish in."""

from typing import NamedTuple

from streamtu.core.summary import Sums, merge

FAN_IN = 8


class Node(NamedTuple):
    """The merged summary of the `place`th group of FAN_IN ** `level` pieces."""

    level: int
    place: int


def depth(pieces: int) -> int:
    """The root's level. Even one piece is merged, so that the sums are laid out alike wherever it ran."""
    level = 1
    while FAN_IN**level < pieces:
        level += 1
    return level


class Tree:
    """Holds each finished node until its siblings are finished too."""

    def __init__(self, pieces: int) -> None:
        self.pieces = pieces
        self.root = Node(depth(pieces), 0)
        self.finished: dict[Node, Sums] = {}

    def covered(self, node: Node) -> range:
        """The pieces below a node."""
        return range(self.pieces)[node.place * FAN_IN**node.level :][: FAN_IN**node.level]

    def pending(self) -> list[int]:
        """The pieces that are still to be summarised."""
        done = {piece for node in self.finished for piece in self.covered(node)}
        return [piece for piece in range(self.pieces) if piece not in done]

    def children(self, parent: Node) -> list[Node]:
        size = FAN_IN ** (parent.level - 1)
        return [Node(parent.level - 1, piece // size) for piece in self.covered(parent)[::size]]

    def record(self, node: Node, sums: Sums) -> None:
        """Take a node's summary in place of its children's."""
        for child in self.children(node) if node.level else ():
            self.finished.pop(child, None)
        self.finished[node] = sums

    def add(self, node: Node, sums: Sums) -> None:
        """Take a node's summary, and merge each family that it completes."""
        self.record(node, sums)
        if node == self.root:
            return
        parent = Node(node.level + 1, node.place // FAN_IN)
        family = self.children(parent)
        if all(member in self.finished for member in family):
            self.add(parent, merge(*(self.finished[member] for member in family)))
