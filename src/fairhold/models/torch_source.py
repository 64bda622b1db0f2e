"""Taking a user's torch module: a private copy, tried once, with a clear error if it won't do."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from fairhold.errors import InputError
from fairhold.models.torch_layout import ViewsOfAnyLayout, in_layout, suits_channels_last
from fairhold.objectives.strata import BINARY

ModuleSource = nn.Module | Callable[..., nn.Module]
"""A module, or a function to one from the number of features, or from an image's (C, H, W). If
the function has a parameter `classes`, that is given the number of classes."""

CPU = torch.device("cpu")
_PROBE_ROWS = 3


@dataclass(frozen=True)
class Ports:
    """What a module is given for each row, and what it gives back."""

    width: int
    outputs: int = 1
    image: tuple[int, ...] = ()
    """Channels, height and width, if rows are images."""
    channels_last: bool = False

    def shaped(self, rows: Tensor) -> Tensor:
        """Flat rows, as the module takes them."""
        return rows.reshape(len(rows), *self.image) if self.image else rows

    def call(self, module: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """The module's own output."""
        with ViewsOfAnyLayout() if self.channels_last else nullcontext():
            return module(self.shaped(rows))

    def logits(self, module: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """Rows × outputs, or for two classes one logit a row, which may come as two scores."""
        output = self.call(module, rows)
        if self.outputs > 1:
            return output
        if output.numel() == len(rows):
            return output.reshape(len(rows))
        negative, positive = output.reshape(len(rows), 2).unbind(1)
        return positive - negative


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Draw torch's random numbers from `seed`, and leave the user's own stream as it was."""
    with torch.random.fork_rng([] if device == CPU else [device], device_type=device.type):
        reseed(seed, device)
        yield


def reseed(seed: int, device: torch.device) -> None:
    """Start the device's random numbers again, inside `seeded`."""
    if device == CPU:
        torch.default_generator.manual_seed(seed)  # the general call below is slow
    else:
        torch.manual_seed(seed)


def trainable(module: nn.Module) -> list[Tensor]:
    """The parameters that require a gradient."""
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def backward(
    logits: Tensor, leaves: Sequence[Tensor], scales: Tensor | None = None, *, keep: bool = False
) -> tuple[Tensor, ...]:
    """Σ scales · ∂logits/∂leaf for each leaf, which is 0 for one that is not used."""
    return torch.autograd.grad(logits, leaves, scales, keep, materialize_grads=True)


def find_device(name: str) -> torch.device:
    """The device of that name, if this machine has it."""
    try:
        return torch.zeros(1, device=name).add(1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} cannot be used: {_first_line(error)}") from None


def instantiate(source: ModuleSource, ports: Ports, seed: int) -> nn.Module:
    """A module of our own on the CPU, in evaluation mode, that is known to give logits."""
    with seeded(seed), torch.enable_grad():
        try:
            module = source if isinstance(source, nn.Module) else _build(source, ports)
            if not isinstance(module, nn.Module):
                raise TypeError(f"it is a {type(module).__name__}, not a torch.nn.Module")
            module = copy.deepcopy(module).cpu().eval()
            output = module(_probe(module, ports))  # this also builds lazy layers
        except Exception as error:
            given = f"rows of {ports.width} features"
            if ports.image:
                given = f"a batch of images of shape (C, H, W) = {ports.image}"
            raise InputError(
                f"The torch module does not work on {given}: {_first_line(error)}"
            ) from error
    _check_output(output, ports.outputs)
    return module


def lay_out(module: nn.Module, ports: Ports, device: torch.device) -> Ports:
    """Make an image module channels-last where that is faster and changes no output."""
    with seeded(0):
        if (
            device != CPU
            or not ports.image
            or not suits_channels_last(module, _probe(module, ports))
        ):
            return ports
    in_layout(module, torch.channels_last)
    return replace(ports, channels_last=True)


def moving_buffers(module: nn.Module, ports: Ports) -> list[str]:
    """The names of the buffers that training changes, such as running means and counters."""
    trial = copy.deepcopy(module).train()
    with seeded(0), torch.no_grad():
        trial(_probe(trial, ports))
    return [
        name
        for name, before in module.named_buffers()
        if not torch.equal(before, trial.get_buffer(name))
    ]


def input_type(module: nn.Module) -> torch.dtype:
    """The type of the module's first floating-point parameter."""
    return next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)


def _build(factory: Callable[..., nn.Module], ports: Ports) -> nn.Module:
    """For two classes a default stands, since one logit and two scores both serve."""
    classes = inspect.signature(factory).parameters.get("classes")
    if classes is None or (ports.outputs == 1 and classes.default is not classes.empty):
        return factory(ports.image or ports.width)
    return factory(ports.image or ports.width, classes=max(ports.outputs, BINARY))


def _probe(module: nn.Module, ports: Ports) -> Tensor:
    return ports.shaped(torch.rand(_PROBE_ROWS, ports.width, dtype=input_type(module)))


def _check_output(output: object, outputs: int) -> None:
    shapes = [(_PROBE_ROWS,), (_PROBE_ROWS, 1), (_PROBE_ROWS, 2)]
    wanted = "one logit, or two class scores,"
    if outputs > 1:
        shapes, wanted = [(_PROBE_ROWS, outputs)], f"{outputs} logits, one for each class,"
    if not isinstance(output, Tensor) or output.shape not in shapes:
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else "no tensor"
        raise InputError(
            f"A torch module must return {wanted} for each row. "
            f"For {_PROBE_ROWS} rows it returned {found}."
        )
    step = output.grad_fn
    if step is None:
        raise InputError("The torch module's output depends on no trainable parameter.")
    while step and step.name().startswith(("Squeeze", "View", "Reshape")):
        step = step.next_functions[0][0]
    # Taken for logits, probabilities would make every prediction positive, with no error.
    if step and step.name().startswith(("Sigmoid", "Softmax")):
        raise InputError("The torch module must return logits: remove its last sigmoid or softmax.")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
