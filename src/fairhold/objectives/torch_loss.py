"""The cross-entropy's derivative, on tensors."""

from torch import Tensor


def residuals(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Each row's weight × the derivative of its loss in its logits, outside autograd's graph.

    For K > 2 classes the logits have a last axis of classes, and the labels are its indices.
    """
    if logits.shape == labels.shape:
        return logits.detach().sigmoid().sub_(labels).mul_(weights)
    weights = weights[..., None]
    return logits.detach().softmax(-1).mul_(weights).scatter_add_(-1, labels[..., None], -weights)
