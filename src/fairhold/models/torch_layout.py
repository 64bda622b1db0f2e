"""Channels-last convolutions, which take about half the time on a CPU."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class ViewsOfAnyLayout(TorchFunctionMode):
    """Many networks flatten their maps with `view`, which refuses a channels-last tensor."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is Tensor.view:
            args = (args[0].contiguous(), *args[1:])
        return func(*args, **(kwargs or {}))


def in_layout(module: nn.Module, layout: torch.memory_format) -> nn.Module:
    """The module, with its convolutions' weights in this layout. Their outputs follow it."""
    for part in module.modules():
        if isinstance(part, nn.Conv2d):
            part.to(memory_format=layout)  # type: ignore[call-overload]
    return module


def suits_channels_last(module: nn.Module, images: Tensor) -> bool:
    """Whether the module has convolutions, and gives the same outputs in that layout."""
    if not any(isinstance(part, nn.Conv2d) for part in module.modules()):
        return False
    with torch.no_grad():
        expected = copy.deepcopy(module)(images.clone())
        trial = in_layout(copy.deepcopy(module), torch.channels_last)
        try:
            with ViewsOfAnyLayout():
                error = (trial(images.clone()) - expected).norm()
        except RuntimeError:  # such as a scripted `view`, which the mode cannot reach
            return False
    return bool(error <= torch.finfo(expected.dtype).eps ** 0.5 * expected.norm())
