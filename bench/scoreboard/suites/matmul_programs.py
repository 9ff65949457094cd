"""The data and the peers of the programs that use the tensor cores."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from .comparison import Comparison, Rows, beside, bf16, compiled, f16, f32, fp8, normal, on_gpu, program, sized


def flash_backward(atomic: bool) -> Comparison:
    batch, heads, length = sized((2, 16, 4096), (1, 2, 200))
    q, k, v, dout = (normal(batch, heads, length, 128) for _ in range(4))
    hidden = torch.ones(length, length, dtype=torch.bool).triu(1)
    pairs = zip(q.flatten(0, 1).float(), k.flatten(0, 1).float(), strict=True)
    lse = torch.stack([(a @ b.T / 128**0.5).masked_fill(hidden, -math.inf).logsumexp(1) for a, b in pairs])
    leaves = [each.clone().requires_grad_() for each in (q, k, v)]
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.MATH], set_priority=True):
        out = F.scaled_dot_product_attention(*leaves, is_causal=True)
    saved = {"o": out.detach().contiguous(), "lse": lse.view(batch, heads, length)}
    launch = program("flash_bwd", q=q, k=k, v=v, dout=dout, atomic=atomic, **saved)
    peer = partial(torch.autograd.grad, out, leaves, dout, retain_graph=True)
    return Comparison(launch, peer, {"cuDNN": peer}, 2e-2, can_capture=False)


def varlen(form: int) -> Comparison:
    lengths = sized([4096, 517, 2048, 1300, 3000, 77, 1250, 4096], [150, 1, 0, 70])
    heads, key_heads, window = sized((32, 8, 1024), (2, 1, 100))
    tokens = sum(lengths)
    q, k, v = normal(tokens, heads, 128, scale=2), normal(tokens, key_heads, 128), normal(tokens, key_heads, 128)
    sequence = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths)).int()

    def sees(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (sequence[query] == sequence[key]) & (query >= key) & (query - key < window)

    mask = create_block_mask(sees, None, None, tokens, tokens, device=q.device)

    def capped(score: Tensor, _batch: Tensor, _head: Tensor, _query: Tensor, _key: Tensor) -> Tensor:
        return 50 * torch.tanh(score / 50)

    def formula(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        heads_first = (each.transpose(0, 1)[None] for each in (q, k, v))
        return flex_attention(*heads_first, score_mod=capped, block_mask=mask, enable_gqa=True)[0].transpose(0, 1)

    starts = torch.tensor([0, *lengths]).cumsum(0).int()
    launch = program("varlen", q=q, k=k, v=v, cu_seqlens=starts, window=window, how=form)
    return beside(launch, "FlexAttention", compiled(formula, q, k, v))


def mla_decode() -> Comparison:
    batch, pages = sized((64, 64), (2, 3))
    q, cache = normal(batch, 128, 576), normal(batch * pages, 64, 576)
    table = torch.randperm(batch * pages).int().view(batch, pages)
    lengths = torch.randint(pages * 48, pages * 64, (batch,)).int()

    def formula(q: Tensor, cache: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
        keys = cache[table].flatten(1, 2)
        scores = torch.bmm(q, keys.transpose(1, 2)).float() / 192**0.5
        scores = scores.masked_fill(torch.arange(keys.shape[1], device=q.device) >= lengths[:, None, None], -math.inf)
        return torch.bmm(scores.softmax(-1).to(bf16), keys[..., :512])

    launch = program("mla_decode", q=q, cache=cache, page_table=table, lengths=lengths)
    return beside(launch, "torch.compile", compiled(formula, q, cache, table, lengths), 2e-2)


def block_fp8(name: str) -> Comparison:
    m, n, k = sized((4096, 4096, 7168), (130, 256, 384))
    a, b = normal(m, k, dtype=fp8), normal(n, k, dtype=fp8)
    sa, sb = torch.rand(m, k // 128) + 0.5, torch.rand(n // 128, k // 128) + 0.5
    by_columns = sa.T.contiguous().T

    def expected() -> Tensor:
        right = b.float() * sb.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return a.float() * sa.repeat_interleave(128, 1) @ right.T

    peers = {"cuBLAS": lambda: torch._scaled_mm(a, b.T, by_columns, sb.T, out_dtype=bf16)}
    return Comparison(program(name, a=a, b=b, sa=sa, sb=sb), expected, peers)


def experts() -> Comparison:
    """At full size, a layer of Qwen3-30B-A3B."""
    tokens, width, hidden, count, k = sized((4096, 2048, 768, 128, 8), (70, 128, 64, 4, 2))
    x, router = normal(tokens, width), normal(count, width, scale=width**-0.5)
    w1, w2 = normal(count, 2 * hidden, width, scale=width**-0.5), normal(count, width, hidden, scale=hidden**-0.5)

    def formula(x: Tensor, router: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
        best, which = (x.float() @ router.float().T).topk(k)
        chosen, order = which.flatten().sort(stable=True)
        ends = torch.searchsorted(chosen, torch.arange(count, device=x.device), right=True).int()
        gate, up = torch._grouped_mm(x[order // k], w1.transpose(1, 2), offs=ends).float().chunk(2, 1)
        y = torch._grouped_mm((F.silu(gate) * up).to(bf16), w2.transpose(1, 2), offs=ends)
        back = torch.empty_like(order).scatter(0, order, torch.arange(order.numel(), device=x.device))
        return (y[back].view(-1, k, width).float() * best.softmax(1)[..., None]).sum(1).to(bf16)

    launch = program("moe", x=x, router=router, w1=w1, w2=w2, k=k)
    return beside(launch, "torch.compile", compiled(formula, x, router, w1, w2), 3e-2)


def chunked_scan() -> Comparison:
    """The state-space layer of Mamba-2, in chunks of 64."""
    lead = sized((4, 32, 4096), (1, 2, 192))
    q, k, v, g = (
        normal(*lead, 128, scale=0.3),
        normal(*lead, 128, scale=0.3),
        normal(*lead, 64),
        -0.05 * torch.rand(lead),
    )

    def decays(sums: Tensor) -> Tensor:
        earlier = torch.ones(sums.shape[-1], sums.shape[-1], dtype=torch.bool, device=sums.device).tril()
        return torch.where(earlier, (sums[..., :, None] - sums[..., None, :]).exp(), 0)

    def formula(*inputs: Tensor) -> tuple[Tensor, Tensor]:
        q, k, v, g = (each.unflatten(2, (-1, 64)) for each in inputs)
        sums = g.cumsum(-1)
        whole = sums[..., -1]
        inside = ((q @ k.transpose(-1, -2)) * decays(sums)).to(bf16) @ v
        parts = (k * (whole[..., None] - sums).exp()[..., None]).to(bf16).transpose(-1, -2) @ v
        states = decays(F.pad(whole.cumsum(-1), (1, 0)))[..., 1:].to(bf16) @ parts.flatten(-2)
        states = states.unflatten(-1, parts.shape[-2:])
        out = inside + (q @ states[:, :, :-1]) * sums.exp()[..., None]
        return out.to(bf16).flatten(2, 3), states[:, :, -1].float()

    return beside(program("chunk_scan", q=q, k=k, v=v, g=g), "torch.compile", compiled(formula, q, k, v, g), 2e-2)


def convolution(name: str) -> Comparison:
    batch, height, width, channels, filters = sized((16, 64, 64, 256, 256), (2, 9, 11, 64, 48))
    x, w = normal(batch, height, width, channels), normal(filters, 3, 3, channels, scale=0.05)
    images, kernels = x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)
    return beside(program(name, x=x, w=w), "cuDNN", lambda: F.conv2d(images, kernels, padding=1).permute(0, 2, 3, 1))


def int4_words(name: str) -> Comparison:
    m, n, k = sized((16, 8192, 8192), (5, 128, 256))
    codes, zeros = (torch.randint(16, (rows, n)).int() for rows in (k, k // 128))
    x, scales = normal(m, k, dtype=f16), (torch.rand(k // 128, n) * 0.01 + 0.005).to(f16)
    w = ((codes - zeros.repeat_interleave(128, 0)).to(f16) * scales.repeat_interleave(128, 0)).T.contiguous()
    order = [0, 2, 4, 6, 1, 3, 5, 7] if name == "awq" else list(range(8))

    def packed(values: Tensor) -> Tensor:
        return (values.unflatten(-1, (-1, 8))[..., order].long() << torch.arange(0, 32, 4)).sum(-1).int()

    words = packed(codes) if name == "awq" else packed(codes.T).T.contiguous()
    launch = program(name, x=x, qweight=words, qzeros=packed(zeros), scales=scales)
    return beside(launch, "f16 cuBLAS", lambda: F.linear(x, w), 5e-3)


def qkv_rope() -> Comparison:
    """RMSNorm, the projections, rotary embedding and the cache's writes, for one token of Llama 3 70B."""
    width, heads, key_heads, length = sized((8192, 64, 8, 4096), (256, 2, 1, 16))
    x, gamma, w = normal(1, width), normal(width), normal((heads + 2 * key_heads) * 128, width, scale=width**-0.5)
    angle, position = normal(length, 64, dtype=f32), torch.tensor([11]).int()
    inputs = {"x": x, "gamma": gamma, "w": w, "cos": angle.cos(), "sin": angle.sin(), "position": position}
    q = torch.zeros(heads, 128, dtype=bf16)
    keys, values = (torch.zeros(length, key_heads, 128, dtype=bf16) for _ in range(2))

    def formula(x: Tensor, gamma: Tensor, w: Tensor, cos: Tensor, sin: Tensor, position: Tensor) -> list[Tensor]:
        x = x.float()
        y = F.linear((x * (x.square().mean() + 1e-6).rsqrt() * gamma).to(bf16), w).view(-1, 128)
        (a, b), c, s = y[: heads + key_heads].float().chunk(2, 1), cos[position], sin[position]
        rotated = torch.cat([a * c - b * s, b * c + a * s], 1).to(bf16)
        return [rotated[:heads], rotated[heads:], y[heads + key_heads :]]

    launch = program("qkv_rope", q=q, k_cache=keys, v_cache=values, **inputs)
    return beside(launch, "torch.compile", compiled(formula, *inputs.values()), outputs=[q, keys[11], values[11]])


def linear_gelu(name: str) -> Comparison:
    m, n, k = sized((4096, 4096, 4096), (130, 136, 200))
    a, b, bias = normal(m, k), normal(k, n, scale=k**-0.5), normal(n)
    return beside(program(name, a=a, b=b, bias=bias), "cuBLAS, then GELU", lambda: F.gelu(torch.addmm(bias, a, b)))


def batched() -> Comparison:
    batch, m, n, k = sized((64, 1024, 1024, 1024), (2, 130, 136, 200))
    a, b = normal(batch, m, k), normal(batch, k, n, scale=k**-0.5)
    return beside(program("bmm", a=a, b=b), "cuBLAS", lambda: torch.bmm(a, b), 5e-3)


def with_tf32(left: Tensor, right: Tensor) -> Tensor:
    torch.backends.cuda.matmul.allow_tf32 = on_gpu()
    try:
        return left @ right
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def tf32(b_trans: bool) -> Comparison:
    m, n, k = sized((2048, 2048, 4096), (130, 136, 200))
    a, b = normal(m, k, dtype=f32), normal(*((n, k) if b_trans else (k, n)), dtype=f32, scale=k**-0.5)
    launch = program("matmul_tf32", a=a, b=b, b_trans=b_trans)
    return beside(launch, "cuBLAS", partial(with_tf32, a, b.T if b_trans else b), 3e-3)


ROWS: Rows = {
    "flash_bwd": partial(flash_backward, False),
    "flash_bwd_atomic": partial(flash_backward, True),
    "varlen_loop": partial(varlen, 0),
    "varlen_parallel_loop": partial(varlen, 1),
    "varlen_segments": partial(varlen, 2),
    "mla_decode": mla_decode,
    **{name: partial(block_fp8, name) for name in ("fp8_gemm", "fp8_gemm_loop")},
    "moe": experts,
    "chunk_scan": chunked_scan,
    **{name: partial(convolution, name) for name in ("conv_gather", "conv_views")},
    **{name: partial(int4_words, name) for name in ("gptq", "awq", "gptq_v2")},
    "qkv_rope": qkv_rope,
    **{name: partial(linear_gelu, name) for name in ("linear_gelu_loop", "linear_gelu")},
    "bmm": batched,
    "matmul_tf32": partial(tf32, False),
    "matmul_tf32_nt": partial(tf32, True),
}
