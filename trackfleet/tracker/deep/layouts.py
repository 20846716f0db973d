"""The VGG networks that can serve as a backbone, as torchvision and timm lay them out."""

from typing import NamedTuple

WIDTHS = (64, 128, 256, 512, 512)


class Convolution(NamedTuple):
    name: str
    inputs: int
    outputs: int


class Layout(NamedTuple):
    depths: tuple[int, ...]
    official_url: str
    """torchvision's ImageNet weights. The file's name ends with the start of its SHA-256."""

    def blocks(self) -> list[list[Convolution]]:
        """The 3 x 3 convolutions between the poolings. Checkpoints number the ReLUs and the poolings too."""
        blocks: list[list[Convolution]] = []
        index, inputs = 0, 3
        for depth, width in zip(self.depths, WIDTHS, strict=True):
            blocks.append([])
            for _ in range(depth):
                blocks[-1].append(Convolution(f"features.{index}", inputs, width))
                index, inputs = index + 2, width
            index += 1
        return blocks

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of every tensor that a checkpoint must hold."""
        shapes: dict[str, tuple[int, ...]] = {}
        for block in self.blocks():
            for name, inputs, outputs in block:
                shapes |= {f"{name}.weight": (outputs, inputs, 3, 3), f"{name}.bias": (outputs,)}
        return shapes


LAYOUTS = {
    "vgg19": Layout((2, 2, 4, 4, 4), "https://download.pytorch.org/models/vgg19-dcbb9e9d.pth"),
    "vgg16": Layout((2, 2, 3, 3, 3), "https://download.pytorch.org/models/vgg16-397923af.pth"),
}
