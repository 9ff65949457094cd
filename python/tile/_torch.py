"""What the extension module asks of PyTorch off its quick path."""

import torch
from torch.autograd import forward_ad

from ._error import Error


def check_subclass(tensor: torch.Tensor) -> None:
    """A subclass that handles operators itself, such as a fake, distributed or masked tensor, is not its storage."""
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Error(f"it is a {type(tensor).__name__}, which has no plain memory of its own; pass a plain tensor")


def refuse_tangent(tensor: torch.Tensor) -> None:
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise Error("it has a forward-mode tangent, which a kernel would drop")


def traces_before_dispatch() -> bool:
    return torch._ops._len_torch_dispatch_stack_pre_dispatch() > 0


def refuse_tracing() -> None:
    keys = torch._C._TorchDispatchModeKey
    modes = (torch._C._get_dispatch_mode(key) for key in (keys.PROXY, keys.FAKE, keys.FUNCTIONAL))
    if torch.jit.is_tracing() or traces_before_dispatch() or any(mode is not None for mode in modes):
        raise Error(
            "PyTorch is tracing, and would not see a direct call of a kernel; "
            "use tile.functional or tile.pytorch.custom_op"
        )


def new_bytes(model: torch.Tensor, count: int) -> torch.Tensor:
    return torch.empty(count, dtype=torch.uint8, device=model.device)
