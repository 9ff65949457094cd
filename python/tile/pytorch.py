"""Your own kernels as PyTorch operators, which autograd and `torch.compile` can follow."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._error import Error
from ._kernel import Kernel
from ._operators import BackwardKernel, KernelOperator
from ._tensors import number_or_text

_registered: dict[str, Callable[..., Any]] = {}


def custom_op(
    name: str,
    kernel: Kernel,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str] = (),
    mutates: Sequence[str] = (),
    scalars: Mapping[str, type] | None = None,
    options: Mapping[str, Any] | None = None,
    backward: Kernel | None = None,
) -> Callable[..., Any]:
    """Registers an operator such as "mine::matmul". It takes `inputs`, `mutates` and `scalars`, in that order.

    It makes and returns `outputs`. Tensors in `mutates` are the caller's. `backward` is given whichever it declares of
    the inputs, outputs, scalars and options, and of `grad_NAME` for each output. It writes `grad_NAME` for inputs.
    """
    if not outputs and not mutates:
        raise Error(f"{name}: list each tensor that {kernel.name} writes in outputs or mutates")
    if backward and mutates:
        raise Error(f"{name}: an operator that mutates cannot have a backward kernel")
    if len({*inputs, *outputs, *mutates}) != len(inputs) + len(outputs) + len(mutates):
        raise Error(f"{name}: a tensor may be in only one of inputs, outputs and mutates")
    options = {
        key: value if isinstance(value, str) else number_or_text(value)
        for key, value in (options or {}).items()
        if value is not None
    }
    # PyTorch's caches know an operator by its name alone, so the name must change with all that defines it.
    kernels = [(each.name, each._digest) for each in (kernel, backward) if each]
    definition = (kernels, list(inputs), list(outputs), list(mutates), dict(scalars or {}), options)
    name = f"{name}_{hashlib.sha256(repr(definition).encode()).hexdigest()[:12]}"
    if name not in _registered:
        operator = KernelOperator(
            name, kernel, inputs=inputs, outputs=outputs, mutates=mutates, scalars=scalars, options=options
        )
        if backward:
            BackwardKernel(operator, backward)
        elif not mutates:
            operator.refuse_backward("; give custom_op a backward kernel")
        _registered[name] = operator.overload
    return _registered[name]
