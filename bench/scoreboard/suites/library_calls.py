"""The library's kernels at the shapes of real models."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tile import Bits, kernels

from .comparison import Comparison, Rows, Work, beside, bf16, capped, compiled, f32, fp8, normal, sized
from .four_bit import four_bit
from .matmul_programs import with_tf32


def dense(*sizes: int, form: str = "") -> Comparison:
    m, n, k = capped(*sizes)
    dtype, a_trans = f32 if "f32" in form else bf16, form == "a transposed"
    a, b = (normal(*((k, rows) if a_trans else (rows, k)), dtype=dtype) for rows in (m, n))
    left, right, bias = a.T if a_trans else a, b if a_trans else b.T, normal(n) if form == "bias" else None
    launch = kernels.matmul.prepare(a=a, b=b, bias=bias, a_trans=a_trans, b_trans=not a_trans, tf32=form == "tf32")
    multiply = with_tf32 if form == "tf32" else torch.matmul if bias is None else partial(torch.addmm, bias)
    peers: dict[str, Work] = {"cuBLAS": partial(multiply, left, right)}
    return Comparison(launch, lambda: left.float() @ right.float() + (0 if bias is None else bias), peers)


def fp8_by_rows(*sizes: int) -> Comparison:
    m, n, k = capped(*sizes)
    x, w, xs, ws = normal(m, k, dtype=fp8), normal(n, k, dtype=fp8), torch.rand(m) + 0.5, torch.rand(n) + 0.5
    launch = kernels.quant_linear.prepare(x=x, w=w, x_scale=xs, w_scale=ws, out_dtype="bf16")
    peers = {"_scaled_mm": lambda: torch._scaled_mm(x, w.T, xs[:, None], ws[None], out_dtype=bf16)}
    return Comparison(launch, lambda: x.float() * xs[:, None] @ (w.float() * ws[:, None]).T, peers)


def narrow_by_columns(*sizes: int, dtype: torch.dtype) -> Comparison:
    """`b` is stored [K, N]. The peer cannot take that, and gets it as [N, K]."""
    m, n, k = capped(*sizes)
    a, b = (normal(*shape, dtype=dtype, scale=8) for shape in ((m, k), (k, n)))
    turned, one = b.T.contiguous().T, torch.ones(())
    if dtype == fp8:
        launch = kernels.matmul.prepare(a=a, b=b, out_dtype="bf16")
        peers: dict[str, Work] = {"cuBLAS on [N, K]": lambda: torch._scaled_mm(a, turned, one, one, out_dtype=bf16)}
    else:
        launch, peers = kernels.matmul.prepare(a=a, b=b), {"cuBLAS on [N, K]": lambda: torch._int_mm(a, turned)}
    return Comparison(launch, lambda: a.float() @ b.float(), peers)


def fp8_by_blocks(*sizes: int) -> Comparison:
    m, n, k = capped(*sizes)
    x, w = normal(m, k, dtype=fp8), normal(n, k, dtype=fp8)
    xs, ws = torch.rand(m, k // 128) + 0.5, torch.rand(n // 128, k // 128) + 0.5
    by_columns = xs.T.contiguous().T

    def expected() -> Tensor:
        right = w.float() * ws.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return x.float() * xs.repeat_interleave(128, 1) @ right.T

    launch = kernels.quant_linear.prepare(x=x, w=w, x_scale=xs, w_scale=ws, out_dtype="bf16")
    return Comparison(launch, expected, {"cuBLAS": lambda: torch._scaled_mm(x, w.T, by_columns, ws.T, out_dtype=bf16)})


def attention_peers(*qkv: Tensor, **options: bool) -> dict[str, Work]:
    def run(backend: SDPBackend) -> Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(*qkv, **options)

    return {"cuDNN": partial(run, SDPBackend.CUDNN_ATTENTION), "FA2": partial(run, SDPBackend.FLASH_ATTENTION)}


def attention(batch: int, heads: int, key_heads: int, length: int, size: int, form: str) -> Comparison:
    batch, length = sized((batch, length), (1, 200))

    def make(count: int) -> Tensor:
        if "tokens first" in form:
            return normal(batch, length, count, size).transpose(1, 2)
        return normal(batch, count, length, size)

    q, k, v, out, causal = make(heads), make(key_heads), make(key_heads), make(heads), "causal" in form
    peers = attention_peers(q, k, v, is_causal=causal, enable_gqa=heads != key_heads)
    return Comparison(kernels.attention.prepare(q=q, k=k, v=v, out=out, causal=causal), peers["FA2"], peers)


def paged_attention(batch: int, length: int, dtype: torch.dtype = bf16) -> Comparison:
    """The peers take `bf16`, with no pages."""
    batch, length = sized((batch, length), (2, 64))
    q, (k, v) = normal(batch, 32, 128), (normal(batch * length // 16, 16, 8, 128, dtype=dtype) for _ in range(2))
    table, lengths = torch.randperm(len(k)).int().view(batch, -1), torch.full((batch,), length).int()
    keys, values = (each.to(bf16)[table].flatten(1, 2).transpose(1, 2).contiguous() for each in (k, v))
    peers = attention_peers(q[:, :, None], keys, values, enable_gqa=True)
    launch = kernels.paged_attention.prepare(q=q, k_cache=k, v_cache=v, page_table=table, lengths=lengths)
    return Comparison(launch, peers["FA2"], peers)


def softmax(*sizes: int) -> Comparison:
    x = normal(*capped(*sizes))
    peers = {"eager": lambda: x.softmax(-1), "torch.compile": compiled(lambda x: x.softmax(-1), x)}
    return Comparison(kernels.softmax.prepare(x=x), lambda: x.float().softmax(-1), peers)


def rms_norm(*sizes: int) -> Comparison:
    m, n = capped(*sizes)
    x, w = normal(m, n), normal(n)

    def formula(x: Tensor, w: Tensor) -> Tensor:
        return F.rms_norm(x, (n,), w, 1e-6)

    peers: dict[str, Work] = {"eager": partial(formula, x, w), "torch.compile": compiled(formula, x, w)}
    return Comparison(kernels.rms_norm.prepare(x=x, weight=w), lambda: formula(x.float(), w.float()), peers)


def swiglu() -> Comparison:
    m, n = capped(8192, 14336)
    gate, up = normal(m, 2 * n).chunk(2, 1)
    peer = compiled(lambda gate, up: F.silu(gate) * up, gate, up)
    return beside(kernels.swiglu.prepare(gate=gate, up=up), "torch.compile", peer)


def rotary_embedding(interleaved: bool) -> Comparison:
    tokens = sized(16384, 256)
    x, cos, sin = normal(tokens, 32, 128), torch.rand(tokens, 64), torch.rand(tokens, 64)

    def formula(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
        pair = a * cos[:, None] - b * sin[:, None], b * cos[:, None] + a * sin[:, None]
        return (torch.stack(pair, -1).flatten(-2) if interleaved else torch.cat(pair, -1)).to(bf16)

    launch = kernels.rotary_embedding.prepare(x=x, cos=cos, sin=sin, interleaved=interleaved)
    return beside(launch, "torch.compile", compiled(formula, x, cos, sin))


def router() -> Comparison:
    logits = normal(sized(16384, 256), 256, dtype=f32)
    launch = kernels.top_k_router.prepare(logits=logits, k=8)
    return beside(launch, "eager", lambda: logits.topk(8).values.softmax(-1), outputs=[launch.outputs["weights"]])


def quantize_mx() -> Comparison:
    m, n = capped(16384, 8192)
    x, q, scales = normal(m, n), torch.empty(m, n, dtype=fp8), torch.empty(m, n // 32, dtype=torch.uint8)

    def formula(x: Tensor) -> list[Tensor]:
        blocks = x.float().view(m, -1, 32)
        exponents = (blocks.abs().amax(-1, keepdim=True).view(torch.int32) >> 23) - 8
        return [(blocks * (127.0 - exponents).exp2()).clamp(-448, 448).to(fp8).view(m, n), exponents.to(torch.uint8)]

    launch = kernels.quantize_mx.prepare(x=x, q=q, scales=Bits(scales, "f8e8m0"))
    return beside(launch, "torch.compile", compiled(formula, x), outputs=[q, scales])


def shaped(label: str, make: Callable[..., Comparison], *shapes: tuple[int, ...], **options: object) -> Rows:
    return {f"{label} {'x'.join(map(str, shape))}": partial(make, *shape, **options) for shape in shapes}


ROWS: Rows = {
    **shaped("bf16", dense, (1, 6144, 4096), (1, 2048, 2048), (64, 6144, 4096), (200, 28672, 4096)),
    **shaped("bf16", dense, (2048, 4096, 14336), (8192, 8192, 256), (16384, 1024, 1024), (4096, 50257, 768)),
    **shaped("bf16, a transposed,", dense, (4096, 4096, 16384), form="a transposed"),
    **shaped("bf16 with a bias", dense, (8192, 3072, 768), form="bias"),
    **shaped("tf32", dense, (4096, 4096, 4096), form="tf32"),
    **shaped("f32", dense, (4096, 4096, 4096), form="f32"),
    **shaped("FP8 by rows", fp8_by_rows, (16, 6144, 4096), (256, 14336, 4096), (4096, 4096, 14336)),
    **shaped("FP8, b as [K, N],", narrow_by_columns, (4096, 4096, 4096), dtype=fp8),
    **shaped("int8, b as [K, N],", narrow_by_columns, (4096, 4096, 4096), dtype=torch.int8),
    **shaped("FP8 by blocks", fp8_by_blocks, (64, 7168, 16384), (4096, 7168, 16384), (4096, 24576, 1536)),
    **{
        f"{kind} {rows}x14336x4096": partial(four_bit, kind, rows)
        for kind in ("int4", "int4 with zero points", "MXFP4", "NVFP4")
        for rows in (1, 64, 256, 2048)
    },
    **shaped("causal attention", attention, (4, 32, 32, 4096, 64), (2, 16, 8, 4096, 256), form="causal"),
    **shaped("causal attention, tokens first,", attention, (1, 32, 8, 1000, 128), form="causal, tokens first"),
    **shaped("attention", attention, (4, 16, 16, 4096, 128), (32, 12, 12, 512, 64), (4, 16, 16, 2048, 80), form=""),
    **shaped("paged attention", paged_attention, (256, 1024), (8, 8192), (1, 1024)),
    **shaped("paged attention, FP8,", paged_attention, (64, 4096), dtype=fp8),
    **shaped("softmax", softmax, (65536, 1024), (4096, 32768), (1024, 128256), (4, 128256)),
    **shaped("rms_norm", rms_norm, (16384, 5120), (16384, 7168), (524288, 128), (4096, 16384)),
    "swiglu 8192x14336": swiglu,
    "rotary_embedding": partial(rotary_embedding, False),
    "rotary_embedding, interleaved": partial(rotary_embedding, True),
    "top_k_router": router,
    "quantize_mx": quantize_mx,
}
