"""The objective for two classes, on tensors."""

from torch import Tensor


def residuals(logits: Tensor, labels: Tensor) -> Tensor:
    """Each row's derivative of its cross-entropy in z, outside autograd's graph."""
    return logits.detach().sigmoid().sub_(labels)
