"""The data and the peers of the programs in Matmul13.cpp."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..comparison import Comparison, Rows, against_torch, bf16, f16, f32, fp8, normal, program, sized


def linear_max_pool_sum() -> Comparison:
    rows, width, outputs = sized((128, 16384, 16384), (37, 72, 302))
    x, w, bias = normal(rows, width), normal(outputs, width, scale=width**-0.5), normal(outputs)
    scale = 0.5

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.max_pool1d(F.linear(x, w, bias)[:, None], 2).sum((1, 2), dtype=f32) * scale

    return against_torch(program("linear_max_pool_sum", x=x, w=w, bias=bias, scale=scale), formula, x, w, bias)


def highway_layer() -> Comparison:
    rows, width = sized((16384, 2048), (150, 136))
    x, w, bias = normal(rows, width), normal(2, width, width, scale=width**-0.5), normal(2, width)

    def formula(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        changed, carry = F.linear(x, w.flatten(0, 1), bias.flatten()).chunk(2, 1)
        return torch.lerp(changed.relu(), x, carry.sigmoid())

    return against_torch(program("highway_layer", x=x, w=w, bias=bias), formula, x, w, bias)


def fire_module() -> Comparison:
    n, height, width, channels, squeezed, expanded = sized((512, 27, 27, 256, 32, 128), (2, 7, 35, 40, 16, 24))
    x = normal(n, height, width, channels, dtype=f16)
    narrow = normal(squeezed, channels, dtype=f16, scale=channels**-0.5)
    point = normal(expanded, squeezed, dtype=f16, scale=squeezed**-0.5)
    square = normal(expanded, 3, 3, squeezed, dtype=f16, scale=(9 * squeezed) ** -0.5)

    def formula(x: Tensor, narrow: Tensor, point: Tensor, square: Tensor) -> Tensor:
        h = F.linear(x, narrow).relu()
        around = F.conv2d(h.permute(0, 3, 1, 2), square.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)
        return torch.cat([F.linear(h, point), around], 3).relu()

    launch = program("fire_module", x=x, narrow=narrow, point=point, square=square)
    return against_torch(launch, formula, x, narrow, point, square, tolerance=3e-3)


def block_rotated_linear() -> Comparison:
    rows, groups, block, outputs = sized((8192, 128, 32, 4096), (150, 5, 24, 136))
    x, rotations = normal(rows, groups * block), normal(groups, block, block, scale=block**-0.5)
    w = normal(outputs, groups * block, scale=(groups * block) ** -0.5)

    def formula(x: Tensor, rotations: Tensor, w: Tensor) -> Tensor:
        return F.linear(torch.einsum("mgi,gij->mgj", x.view(rows, groups, block), rotations).flatten(1), w)

    return against_torch(program("block_rotated_linear", x=x, rotations=rotations, w=w), formula, x, rotations, w)


def image_prompt_attention() -> Comparison:
    batch, length, heads, width, words, patches = sized((32, 4096, 10, 64, 77, 16), (2, 150, 3, 32, 21, 5))
    q = normal(batch, length, heads, width, dtype=f16)
    text_k, text_v = (normal(batch, words, heads, width, dtype=f16) for _ in range(2))
    image_k, image_v = (normal(batch, patches, heads, width, dtype=f16) for _ in range(2))
    strength = 0.6

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)

    def formula(q: Tensor, text_k: Tensor, text_v: Tensor, image_k: Tensor, image_v: Tensor) -> Tensor:
        return torch.add(attend(q, text_k, text_v), attend(q, image_k, image_v), alpha=strength)

    launch = program(
        "image_prompt_attention", q=q, text_k=text_k, text_v=text_v, image_k=image_k, image_v=image_v, strength=strength
    )
    return against_torch(launch, formula, q, text_k, text_v, image_k, image_v, tolerance=3e-3)


def parallel_mlstm() -> Comparison:
    batch, heads, length, width = sized((8, 16, 1024, 128), (1, 3, 203, 32))
    q, k, v = (normal(batch, heads, length, width) for _ in range(3))
    forget = F.logsigmoid(normal(batch, heads, length, dtype=f32) + 4).cumsum(2)
    admit = normal(batch, heads, length, dtype=f32) - 2

    def formula(q: Tensor, k: Tensor, v: Tensor, forget: Tensor, admit: Tensor) -> Tensor:
        step = torch.arange(length, device=q.device)
        gates = (forget[..., None] + (admit - forget)[..., None, :]).masked_fill(step[:, None] < step, -torch.inf)
        peak = gates.amax(3, keepdim=True)
        weights = (q @ k.mT) * (gates - peak).exp() * width**-0.5
        total = torch.maximum(weights.sum(3, keepdim=True).abs(), (-peak).exp())
        return (weights / (total + 1e-6)).to(bf16) @ v

    launch = program("parallel_mlstm", q=q, k=k, v=v, forget=forget, admit=admit)
    return against_torch(launch, formula, q, k, v, forget, admit)


def sinkhorn_half_step() -> Comparison:
    sources, targets, width = sized((16384, 12288, 128), (150, 203, 24))
    x, y = normal(sources, width, dtype=f16, scale=width**-0.5), normal(targets, width, dtype=f16, scale=width**-0.5)
    potential, blur = normal(targets, dtype=f32, scale=0.1), 0.05

    def formula(x: Tensor, y: Tensor, potential: Tensor) -> Tensor:
        cost = x.float().square().sum(1, keepdim=True) + y.float().square().sum(1) - 2 * (x @ y.T)
        return -blur * ((potential - cost) / blur).logsumexp(1)

    launch = program("sinkhorn_half_step", x=x, y=y, potential=potential, blur=blur)
    return against_torch(launch, formula, x, y, potential, tolerance=3e-3)


def greedy_vocabulary_head() -> Comparison:
    batch, width, vocabulary = sized((64, 2048, 151936), (13, 72, 1003))
    x, w = normal(batch, width), normal(vocabulary, width, scale=width**-0.5)

    def formula(x: Tensor, w: Tensor) -> list[Tensor]:
        logit, token = F.linear(x, w).max(1)
        return [token, logit.float()]

    def unrounded() -> list[Tensor]:
        # Logits that are rounded to bf16 tie, and so give other tokens.
        return formula(x.float(), w.float())

    launch = program("greedy_vocabulary_head", x=x, w=w)
    return against_torch(launch, formula, x, w, tolerance=1e-4, expected=unrounded)


def graph_sage_layer() -> Comparison:
    vertices, channels, batch, samples, outputs = sized((2449029, 128, 131072, 15, 256), (301, 24, 150, 5, 40))
    features, bias = normal(vertices, channels, dtype=f16), normal(outputs, dtype=f16)
    nodes, neighbours = torch.randint(vertices, (batch,)), torch.randint(vertices, (batch, samples))
    w_self, w_near = (normal(outputs, channels, dtype=f16, scale=channels**-0.5) for _ in range(2))

    def formula(
        features: Tensor, nodes: Tensor, neighbours: Tensor, w_self: Tensor, w_near: Tensor, bias: Tensor
    ) -> Tensor:
        mean = F.embedding_bag(neighbours, features, mode="mean")
        return (F.linear(F.embedding(nodes, features), w_self, bias) + F.linear(mean, w_near)).relu()

    launch = program(
        "graph_sage_layer",
        features=features,
        nodes=nodes,
        neighbours=neighbours,
        w_self=w_self,
        w_near=w_near,
        bias=bias,
    )
    return against_torch(launch, formula, features, nodes, neighbours, w_self, w_near, bias, tolerance=3e-3)


def sign_hash_codes() -> Comparison:
    rows, width, bits = sized((262144, 768, 256), (150, 72, 152))
    x, planes = normal(rows, width, dtype=f16), normal(bits, width, dtype=f16)

    def formula(x: Tensor, planes: Tensor) -> Tensor:
        sides = (F.linear(x, planes) > 0).to(torch.uint8).view(rows, bits // 8, 8)
        return (sides << torch.arange(8, dtype=torch.uint8, device=x.device)).sum(2, dtype=torch.uint8)

    return against_torch(program("sign_hash_codes", x=x, planes=planes), formula, x, planes)


def bilinear_pool_signed_sqrt() -> Comparison:
    batch, pixels, left, right = sized((128, 784, 512, 512), (3, 75, 40, 136))
    a, b = normal(batch, pixels, left), normal(batch, pixels, right)

    def formula(a: Tensor, b: Tensor) -> Tensor:
        pooled = (a.mT @ b).flatten(1) / pixels
        return F.normalize(pooled.sign() * pooled.abs().sqrt()).view(batch, left, right)

    return against_torch(program("bilinear_pool_signed_sqrt", a=a, b=b), formula, a, b)


def svd_quant_linear() -> Comparison:
    rows, width, outputs, rank = sized((4608, 3072, 9216, 32), (150, 96, 136, 24))
    x, w = (torch.randint(256, (count, width // 2), dtype=torch.uint8) for count in (rows, outputs))
    x_scale, w_scale = ((torch.rand(count, width // 16) + 0.5).to(fp8) for count in (rows, outputs))
    narrow, up = normal(rows, rank), normal(outputs, rank, scale=rank**-0.5)
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=bf16)
    values, scale = torch.cat([magnitudes, -magnitudes]), width**-0.5 / 8

    def widened(packed: Tensor, scales: Tensor) -> Tensor:
        codes = torch.stack([packed & 15, packed >> 4], 2).view(len(packed), -1, 16)
        return (values[codes.int()] * scales.to(bf16)[..., None]).flatten(1)

    def formula(x: Tensor, x_scale: Tensor, w: Tensor, w_scale: Tensor, narrow: Tensor, up: Tensor) -> Tensor:
        return torch.addmm(F.linear(narrow, up), widened(x, x_scale), widened(w, w_scale).T, alpha=scale)

    launch = program("svd_quant_linear", x=x, x_scale=x_scale, w=w, w_scale=w_scale, narrow=narrow, up=up, scale=scale)
    return against_torch(launch, formula, x, x_scale, w, w_scale, narrow, up)


ROWS: Rows = {
    "linear_max_pool_sum": linear_max_pool_sum,
    "highway_layer": highway_layer,
    "fire_module": fire_module,
    "block_rotated_linear": block_rotated_linear,
    "image_prompt_attention": image_prompt_attention,
    "parallel_mlstm": parallel_mlstm,
    "sinkhorn_half_step": sinkhorn_half_step,
    "greedy_vocabulary_head": greedy_vocabulary_head,
    "graph_sage_layer": graph_sage_layer,
    "sign_hash_codes": sign_hash_codes,
    "bilinear_pool_signed_sqrt": bilinear_pool_signed_sqrt,
    "svd_quant_linear": svd_quant_linear,
}
