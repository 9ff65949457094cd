"""Kernels, and their launches."""

import ctypes
import numbers
import os
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from . import _c
from ._c import Error, check, library
from ._tensors import TYPES, Bits, View, is_torch, view_of, zeros_like


class ArgumentInfo(NamedTuple):
    name: str
    #: "input", "output", "inout" or "scalar".
    role: str
    dtype: str
    shape: tuple[int, ...]


class Trial(NamedTuple):
    schedule: str
    time_us: float
    #: Why it was passed over, or empty.
    problem: str


def _text(value: object) -> bytes:
    """A type of PyTorch's or NumPy's stands for Tile's."""
    name = getattr(value, "__name__", None) or str(value).removeprefix("torch.")
    text = value if isinstance(value, str) else {**TYPES, "float4_e2m1fn_x2": "f4e2m1"}.get(name)
    if text is None:
        raise Error(f"it is a {type(value).__name__}, but must be a tensor, a number, a string or a type")
    if "\0" in text:
        raise Error("it holds a null character")
    return text.encode()


class _Call:
    """Arguments as the C API takes them. It keeps their tensors alive."""

    def __init__(self, kernel: "Kernel", arguments: Mapping[str, Any], only_describes: bool = False) -> None:
        self.views: dict[str, View] = {}
        self.array = (_c.Argument * len(arguments))()
        for slot, (name, value) in zip(self.array, arguments.items(), strict=True):
            try:
                self.fill(slot, name, value, only_describes)
            except Error as error:
                raise Error(f"{kernel.name}: argument '{name}': {error}") from None
        self.c = (kernel._handle, self.array, len(self.array))

    def fill(self, slot: _c.Argument, name: str, value: Any, only_describes: bool) -> None:
        slot.name = _text(name)
        if isinstance(value, numbers.Integral) or type(value).__name__ in ("bool", "bool_"):
            if not -(2**63) <= int(value) < 2**63:
                raise Error(f"{value} does not fit in 64 bits")
            slot.kind, slot.integer = _c.INTEGER, int(value)
        elif isinstance(value, numbers.Real):
            slot.kind, slot.real = _c.REAL, float(value)
        elif not isinstance(value, type) and (view := view_of(value, only_describes)):
            self.views[name] = view
            sizes = ctypes.c_int64 * len(view.shape)
            device = view.device.encode() if view.device else None
            dtype = _c.DTYPES.index(view.dtype)
            tensor = _c.Tensor(device, view.address, dtype, len(view.shape), sizes(*view.shape), sizes(*view.strides))
            slot.kind, slot.tensor = _c.TENSOR, ctypes.pointer(tensor)
        else:
            slot.kind, slot.text = _c.TEXT, _text(value)

    def describe(self) -> list[ArgumentInfo]:
        infos = []

        def take(_: object, name: bytes, role: int, pointer: Any) -> None:
            tensor = pointer.contents
            shape = tuple(tensor.shape[axis] for axis in range(tensor.rank))
            infos.append(ArgumentInfo(name.decode(errors="replace"), _c.ROLES[role], _c.DTYPES[tensor.dtype], shape))

        check(library().tile_kernel_describe(*self.c, _c.TakeInfo(take), None))
        return infos


class Launch:
    """A call that has been checked and compiled. It keeps its tensors alive."""

    def __init__(self, call: _Call, outputs: dict[str, Any]) -> None:
        #: The tensors that it writes, in order of declaration.
        self.outputs = outputs
        self._call, self._handle, size = call, ctypes.c_void_p(), ctypes.c_size_t()
        check(library().tile_kernel_prepare(*call.c, ctypes.byref(self._handle)))
        weakref.finalize(self, library().tile_launch_free, self._handle).atexit = False
        check(library().tile_launch_workspace_bytes(self._handle, ctypes.byref(size)))
        self.workspace_bytes = size.value
        owners = [view.owner for view in call.views.values()]
        self._torch_gpu = next((owner.device for owner in owners if is_torch(owner) and owner.is_cuda), None)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Launch cannot be copied or pickled; prepare another from its kernel")

    def __call__(self, stream: int | None = None) -> None:
        """Queues it on a `cudaStream_t`: by default PyTorch's current one, or the default one for other tensors."""
        workspace = None
        if stream is None and self._torch_gpu is not None:
            torch = sys.modules["torch"]
            stream = torch.cuda.current_stream(self._torch_gpu).cuda_stream
            # PyTorch's allocator knows of streams and graphs, so this memory lasts just as long as it is needed.
            if self.workspace_bytes:
                workspace = torch.empty(self.workspace_bytes, dtype=torch.uint8, device=self._torch_gpu)
        check(library().tile_launch_run(self._handle, stream, None if workspace is None else workspace.data_ptr()))


class Kernel:
    """Tensors, scalars and options go by name; a mapping takes the names that are not Python's. None is left out."""

    # The handle is never freed, since a captured graph may still run its code.
    def __init__(self, handle: int, path: bytes | None, flags: tuple[str, ...]) -> None:
        self._handle, self._source = handle, (path and os.path.abspath(path), flags)
        self.name: str = library().tile_kernel_name(handle).decode(errors="replace")

    def __copy__(self) -> "Kernel":
        return self

    def __deepcopy__(self, _: object) -> "Kernel":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process loads its file again."""
        return _load_one, (*self._source, self.name)

    def __repr__(self) -> str:
        return f"<tile.Kernel {self.name}>"

    def __call__(self, arguments: Mapping[str, Any] | None = None, /, **named: Any) -> Any:
        """Gives the tensor that it writes, or a tuple of several. Outputs that are not passed are made."""
        launch = self.prepare(arguments, **named)
        launch()
        outputs = tuple(launch.outputs.values())
        return outputs[0] if len(outputs) == 1 else outputs

    def prepare(self, arguments: Mapping[str, Any] | None = None, /, **named: Any) -> Launch:
        return Launch(*self._complete(_merged(arguments, named)))

    def describe(self, arguments: Mapping[str, Any] | None = None, /, **named: Any) -> list[ArgumentInfo]:
        """What such a call takes. Outputs may be left out, and PyTorch's tensors need no memory."""
        return _Call(self, _merged(arguments, named), only_describes=True).describe()

    def tune(
        self,
        arguments: Mapping[str, Any] | None = None,
        progress: Callable[[Trial], None] | None = None,
        /,
        **named: Any,
    ) -> Trial:
        """Finds the quickest schedule for such a call, which later ones then use. The tensors are left as they are."""
        trials: list[Trial] = []
        raised: list[BaseException] = []

        def take(_: object, schedule: bytes, time_us: float, problem: bytes) -> int:
            try:
                trial = Trial(schedule.decode(), time_us, problem.decode(errors="replace"))
                if progress and trial not in trials:
                    progress(trial)
                trials.append(trial)
            except BaseException as error:  # ctypes would print it and go on.
                raised.append(error)
            return len(raised)

        call, _ = self._complete(_merged(arguments, named))
        status = library().tile_kernel_tune(*call.c, _c.TakeTrial(take), None)
        if raised:
            raise raised[0]
        check(status)
        return trials[-1]

    def _complete(self, arguments: dict[str, Any]) -> tuple[_Call, dict[str, Any]]:
        call, outputs = _Call(self, arguments), {}
        for info in call.describe():
            if info.role in ("output", "inout") and info.name in call.views:
                if call.views[info.name].is_read_only:
                    raise Error(f"{self.name}: argument '{info.name}' is written, but is read-only")
                outputs[info.name] = arguments[info.name]
            elif info.role == "output" and call.views:
                model = arguments[next(iter(call.views))]
                outputs[info.name] = zeros_like(
                    model.data if isinstance(model, Bits) else model, info.dtype, info.shape
                )
        return (call if outputs.keys() <= arguments.keys() else _Call(self, arguments | outputs)), outputs


def _merged(arguments: Mapping[str, Any] | None, named: dict[str, Any]) -> dict[str, Any]:
    if arguments is not None and not isinstance(arguments, Mapping):
        raise TypeError("a kernel's arguments go by name, as in matmul(a=a, b=b)")
    return {name: value for name, value in dict(**(arguments or {}), **named).items() if value is not None}


def _load(path: bytes | None, flags: Sequence[str]) -> dict[str, Kernel]:
    handles: list[int] = []
    words = (ctypes.c_char_p * len(flags))(*map(os.fsencode, flags))
    take = _c.TakeKernel(lambda _, handle: handles.append(handle))
    check(library().tile_kernels_load(path, words, len(words), take, None))
    kernels = {kernel.name: kernel for kernel in (Kernel(handle, path, tuple(flags)) for handle in handles)}
    if len(kernels) != len(handles):
        raise Error(f"two kernels of {os.fsdecode(path or b'')} have the same name")
    return kernels


def _load_one(path: bytes | None, flags: Sequence[str], name: str) -> Kernel:
    kernels = _load(path, flags)
    if name not in kernels:
        raise Error(f"{os.fsdecode(path or b'the library')} no longer has a kernel '{name}'")
    return kernels[name]


def load(path: str | os.PathLike[str], flags: Sequence[str] = ()) -> dict[str, Kernel]:
    """The kernels of a `.cpp`, `.mlir` or shared library file, by name. C++ is built with $CXX and `flags`."""
    return _load(os.fsencode(path), flags)
