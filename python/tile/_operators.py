"""Registers kernels with PyTorch's dispatcher."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from ._error import Error
from ._kernel import Kernel
from ._library import native
from ._sizes import Declarations
from ._tensors import Bits

SCHEMA_TYPES = {bool: "bool", int: "SymInt", float: "float", str: "str"}
#: As `Need` in python/native/Torch.h.
NOTHING, AUTOGRAD, DISPATCHER = range(3)


def _checked(name: str, implementation: Callable[..., Any]) -> Callable[..., Any]:
    """Refuses the calls to which the dispatcher would give a wrong result."""

    def check(*values: Any) -> Any:
        # `torch.func.jvp` takes the tangents off before an operator sees them, and then makes its own zero.
        if forward_ad._current_level >= 0:
            raise Error(f"{name} has no forward-mode derivative")
        # One meta tensor is enough to choose the implementation that computes nothing.
        if len(devices := {each.device for each in values if isinstance(each, torch.Tensor)}) > 1:
            raise Error(
                f"{name}: its tensors are on {' and '.join(sorted(map(str, devices)))}, but must be on one device"
            )
        return implementation(*values)

    return check


class Operator:
    """`run` computes it, and `fake` makes results like those, with no values."""

    def __init__(self, name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
        torch.library.define(name, schema, tags=[torch.Tag.pt2_compliant_tag])
        torch.library.register_kernel(name, None, _checked(name, run))
        torch.library.register_fake(name, _checked(name, fake))
        namespace, own_name = name.split("::")
        self.name, self.run = name, run
        self.overload = getattr(getattr(torch.ops, namespace), own_name).default
        self.record = self.overload

    def __call__(self, *values: Any) -> Any:
        # The way through the dispatcher and back into Python costs several launches.
        need = DISPATCHER if torch.compiler.is_compiling() else native.need_of(*values)
        return (self.run if need == NOTHING else self.record if need == AUTOGRAD else self.overload)(*values)

    def differentiate(self, save: Callable[..., None], backward: Callable[..., Any]) -> None:
        torch.library.register_autograd(self.name, backward, setup_context=save)

        def forward(ctx: Any, *values: Any) -> Any:
            results = self.run(*values)
            save(ctx, values, results)
            return results

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(self.name.replace("::", "_"), (torch.autograd.Function,), methods)
        self.record = function.apply

    def refuse_backward(self, advice: str = "") -> None:
        """PyTorch's own default only warns, and goes on without the gradient."""

        def backward(*_: Any) -> None:
            raise Error(f"{self.name} has no gradient{advice}")

        torch.library.register_autograd(self.name, backward)


def _tensors_of(results: Any) -> list[torch.Tensor]:
    listed = results if isinstance(results, tuple | list) else (results,)
    return [each.data if isinstance(each, Bits) else each for each in listed]


def _scalar_parameters(scalars: Mapping[str, type]) -> list[str]:
    for name, kind in scalars.items():
        if kind not in SCHEMA_TYPES:
            raise Error(f"the scalar '{name}' is a {kind.__name__}, but must be a bool, an int, a float or a str")
    return [f"{SCHEMA_TYPES[kind]}? {name}" for name, kind in scalars.items()]


def _form_of(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.ndim
    return value if isinstance(value, bool | str) else type(value)


class Forms:
    """What a kernel takes and writes, remembered for each form of call."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.known: dict[tuple[Any, ...], tuple[set[str], tuple[str, ...]]] = {}

    def of(self, arguments: Mapping[str, Any]) -> tuple[set[str], tuple[str, ...]]:
        form = tuple(map(_form_of, arguments.values()))
        if form not in self.known:
            declarations = Declarations(self.kernel, arguments)
            self.known[form] = declarations.names(), declarations.written()
        return self.known[form]


class KernelOperator(Operator):
    """See tile.pytorch.custom_op."""

    def __init__(
        self,
        name: str,
        kernel: Kernel,
        *,
        inputs: Sequence[str],
        outputs: Sequence[str] = (),
        mutates: Sequence[str] = (),
        scalars: Mapping[str, type] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.kernel, self.inputs, self.outputs, self.mutates = kernel, list(inputs), list(outputs), list(mutates)
        self.scalars, self.options = dict(scalars or {}), dict(options or {})
        self.parameters = [*inputs, *mutates, *self.scalars]
        self.written = (*outputs, *mutates)
        declared = [f"Tensor? {each}" for each in inputs]
        declared += [f"Tensor(m{number}!) {each}" for number, each in enumerate(mutates)]
        declared += _scalar_parameters(self.scalars)
        schema = f"({', '.join(declared)}) -> ({', '.join('Tensor' for _ in outputs)})"
        super().__init__(name, schema, self._run, self._fake)
        if mutates:
            # Autograd cannot follow a write, so the kernel's own check must see the tensors as they are.
            torch.library.impl(name, "Autograd", torch.library.fallthrough_kernel)

    def arguments(self, values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.parameters, values, strict=True), **self.options)

    def _returned(self, results: Sequence[torch.Tensor]) -> Any:
        return results[0] if len(results) == 1 else tuple(results) or None

    def _run(self, *values: Any) -> Any:
        # PyTorch would reorder or drop a write that it does not know of, so any other is refused.
        results = self.kernel._launch_writing(self.arguments(values), self.written)
        return self._returned(_tensors_of(results[: len(self.outputs)]))

    def _fake(self, *values: Any) -> Any:
        if self.mutates and torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in values):
            raise Error(f"{self.name}: a tensor requires a gradient, but an operator that mutates records none")
        declarations = Declarations(self.kernel, self.arguments(values))
        if set(written := declarations.written()) != set(self.written):
            raise Error(f"{self.name}: {self.kernel.name} writes {', '.join(written)}; list each in outputs or mutates")
        made = declarations.empty_outputs()
        return self._returned([made[each] for each in self.outputs])


class BackwardKernel:
    """Gives an operator its gradients, from a kernel that names them `grad_` and then a tensor's name."""

    def __init__(self, forward: KernelOperator, kernel: Kernel) -> None:
        self.forward, self.kernel, self.forms = forward, kernel, Forms(kernel)
        self.saved = [*forward.inputs, *forward.outputs]
        self.incoming = [f"grad_{each}" for each in forward.outputs]
        self.parameters = [*self.saved, *self.incoming, *forward.scalars]
        declared = [f"Tensor? {each}" for each in self.saved + self.incoming] + _scalar_parameters(forward.scalars)
        self.operator = Operator(
            f"{forward.name}_backward", f"({', '.join(declared)}) -> Tensor[]", self._run, self._fake
        )
        self.operator.refuse_backward(", so there is no second derivative")
        forward.differentiate(self._save, self._backward)

    def _offered(self, values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.parameters, values, strict=True), **self.forward.options)

    def _taken(self, values: Sequence[Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
        offered = self._offered(values)
        names, written = self.forms.of(offered)
        return {name: value for name, value in offered.items() if name in names}, written

    def _run(self, *values: Any) -> list[torch.Tensor]:
        return _tensors_of(self.kernel._launch_writing(*self._taken(values)))

    def _fake(self, *values: Any) -> list[torch.Tensor]:
        arguments, written = self._taken(values)
        made = Declarations(self.kernel, arguments).empty_outputs()
        return [made[each] for each in written]

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        count, outputs = len(self.forward.inputs), _tensors_of(output)
        tensors, ctx.scalars = [*inputs[:count], *outputs], inputs[count:]
        # Each output stands for its gradient, which will be like it.
        names, ctx.written = self.forms.of(self._offered([*tensors, *outputs, *ctx.scalars]))
        if overwritten := set(ctx.written) & set(self.parameters):
            raise Error(
                f"{self.forward.name}: {self.kernel.name} writes {', '.join(overwritten)}, which is not its own"
            )
        for name, is_wanted in zip(self.forward.inputs, ctx.needs_input_grad, strict=False):
            if is_wanted and f"grad_{name}" not in ctx.written:
                raise Error(
                    f"{self.forward.name}: '{name}' requires a gradient, but {self.kernel.name} writes no grad_{name}"
                )
        ctx.mark_non_differentiable(
            *(each for each, grad in zip(outputs, self.incoming, strict=True) if grad not in names)
        )
        ctx.save_for_backward(
            *(each if name in names else None for name, each in zip(self.saved, tensors, strict=True))
        )

    def _backward(self, ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        results = dict(zip(ctx.written, self.operator(*ctx.saved_tensors, *grads, *ctx.scalars), strict=True))
        return tuple(results.get(f"grad_{name}") for name in self.forward.parameters)
