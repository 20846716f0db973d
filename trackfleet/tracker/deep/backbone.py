"""The convolutions of a VGG network, run for their third, fourth and fifth blocks' outputs."""

import torch
from torch import Tensor
from torch.nn import functional

from trackfleet.tracker.deep.layouts import Layout

STRIDES = (4, 8, 16)
_MEAN = (0.485, 0.456, 0.406)
_DEVIATION = (0.229, 0.224, 0.225)


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Half precision where the hardware computes in it. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
    capabilities = torch.cpu.get_capabilities()
    native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.bfloat16 if native and torch.backends.mkldnn.is_available() else torch.float32


class Backbone:
    def __init__(self, layout: Layout, tensors: dict[str, Tensor], device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self._blocks = [
            [
                (
                    tensors[f"{layer.name}.weight"].to(device, dtype, memory_format=torch.channels_last),
                    tensors[f"{layer.name}.bias"].to(device, dtype),
                )
                for layer in block
            ]
            for block in layout.blocks()
        ]
        mean, deviation = torch.tensor([_MEAN, _DEVIATION], device=device)
        self._gain, self._offset = 1 / (255 * deviation), -mean / deviation

    def __call__(self, patches: Tensor) -> list[Tensor]:
        """From RGB bytes, batch x height x width x 3, to a map of batch x rows x columns x channels per stride."""
        maps = torch.addcmul(self._offset, patches, self._gain).to(self.dtype).permute(0, 3, 1, 2)
        outputs = []
        for index, block in enumerate(self._blocks):
            if index:
                maps = functional.max_pool2d(maps, 2)
            for weight, bias in block:
                maps = functional.conv2d(maps, weight, bias, padding=1).relu_()
            if 2**index in STRIDES:
                outputs.append(maps.permute(0, 2, 3, 1))
        return outputs
