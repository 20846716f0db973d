"""Generated VGG checkpoints, so that tests need no download. Random filters are enough to follow a generated scene."""

from pathlib import Path

from trackfleet.tracker.deep.layouts import LAYOUTS


def generated_tensors(backbone, seed=0):
    """Convolutions that keep the signal's strength from layer to layer, and a head like torchvision's."""
    import torch

    generator = torch.Generator().manual_seed(seed)
    tensors = {"classifier.6.weight": torch.zeros(10, 16), "classifier.6.bias": torch.zeros(10)}
    for name, shape in LAYOUTS[backbone].shapes().items():
        if len(shape) == 1:
            tensors[name] = torch.zeros(shape)
        else:
            weight = torch.randn(shape, generator=generator) * (2 / (9 * shape[1])) ** 0.5
            tensors[name] = weight - weight.mean(dim=(1, 2, 3), keepdim=True)
    return tensors


def contract_settings(folder):
    """Settings with which ccft takes milliseconds a frame. Skips the test if PyTorch is missing."""
    import pytest

    safetensors = pytest.importorskip("safetensors.torch")
    path = Path(folder) / "generated-vgg16.safetensors"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        safetensors.save_file(generated_tensors("vgg16"), path)
    return {"backbone": "vgg16", "weights": str(path), "input_size": 64}
