"""What a task asks for, and what the living nodes offer."""

from typing import NamedTuple


class Needs(NamedTuple):
    cpus: float = 1
    gpus: float = 0

    def __str__(self) -> str:
        return "a GPU" if self.gpus else "a CPU"


class Capacity(NamedTuple):
    nodes: dict[str, Needs]

    def slots(self, needs: Needs) -> int:
        """How many such tasks can run at once."""
        return sum(_slots(node, needs) for node in self.nodes.values())

    def whole_node(self, needs: Needs) -> Needs:
        """A request that leaves no room for other tasks on the smallest node that could run this one."""
        return needs._replace(cpus=min((n.cpus for n in self.nodes.values() if _slots(n, needs)), default=needs.cpus))


def _slots(node: Needs, needs: Needs) -> int:
    return int(min(offered / asked for offered, asked in zip(node, needs, strict=True) if asked) + 1e-6)
