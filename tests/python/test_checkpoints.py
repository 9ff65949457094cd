"""Checkpoints in each format, as they are packed here and by their makers' own libraries."""

import json

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from safetensors.torch import save_file  # noqa: E402

import tile  # noqa: E402

N, K = 136, 256
FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def saved(folder, layers, settings=None, **config):
    """Each layer is a shard of its own."""
    places = {}
    for number, (layer, tensors) in enumerate(layers.items()):
        named = {f"{layer}.{name}": tensor.contiguous() for name, tensor in tensors.items()}
        save_file(named, folder / f"{number}.safetensors")
        places |= dict.fromkeys(named, f"{number}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (folder / "config.json").write_text(json.dumps({"quantization_config": settings, "limit": float("inf"), **config}))
    return tile.Checkpoint(folder)


def words(codes, bits=4):
    """Packed along the last axis, lowest first."""
    return (codes.long().unflatten(-1, (-1, 32 // bits)) << torch.arange(0, 32, bits)).sum(-1).int()


def spread(values, rows, columns):
    return values.float().repeat_interleave(rows, 0).repeat_interleave(columns, 1)[:N, :K]


def integers(group, bits=4):
    codes, zeros = torch.randint(0, 2**bits, (N, K)), torch.randint(1, 2**bits, (N, K // group))
    scales = (torch.rand(N, K // group) + 0.5).half() / 2**bits
    return codes, zeros, scales, (codes - spread(zeros, 1, group)) * spread(scales, 1, group)


def gptq(version="gptq", bits=4, group=64, order=None):
    codes, zeros, scales, w = integers(group, bits)
    order = torch.arange(K) if order is None else order
    tensors = {
        "qweight": words(codes[:, order], bits).T,
        "qzeros": words(zeros.T - int(version == "gptq"), bits),
        "scales": scales.T,
        "g_idx": (order // group).int(),
    }
    settings = {"bits": bits, "group_size": -1 if group == K else group, "checkpoint_format": version}
    return {"quant_method": "gptq", **settings}, tensors, w[:, order]


def awq():
    codes, zeros, scales, w = integers(128)
    order = torch.arange(N).view(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].flatten()
    tensors = {"qweight": words(codes[order].T), "qzeros": words(zeros[order].T), "scales": scales.T}
    return {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "GEMM"}, tensors, w


def compressed(form, **scheme):
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": {"0": {"weights": scheme}}}


def packed(symmetric):
    codes, zeros, scales, w = integers(32)
    tensors = {"weight_packed": words(codes), "weight_scale": scales, "weight_shape": torch.tensor([N, K])}
    if symmetric:
        w = (codes - 8) * spread(scales, 1, 32)
    else:
        tensors["weight_zero_point"] = words(zeros.T).T
    return compressed("pack-quantized", num_bits=4, strategy="group", group_size=32, symmetric=symmetric), tensors, w


def nvfp4(maker):
    codes, scales = torch.randint(0, 16, (N, K)), (torch.rand(N, K // 16) * 100).to(torch.float8_e4m3fn)
    pairs, factor = words(codes).view(torch.uint8), torch.rand(1) / 100 + 0.001
    w = FP4[codes] * spread(scales, 1, 16) * factor
    if maker == "modelopt":
        tensors = {"weight": pairs, "weight_scale": scales, "weight_scale_2": factor[0], "input_scale": factor * 2}
        return {"quant_method": "modelopt", "quant_algo": "NVFP4"}, tensors, w
    settings = compressed("nvfp4-pack-quantized", num_bits=4, type="float", strategy="tensor_group", group_size=16)
    return settings, {"weight_packed": pairs, "weight_scale": scales, "weight_global_scale": 1 / factor}, w


def fp8(strategy):
    q = torch.randn(N, K).to(torch.float8_e4m3fn)
    if strategy == "blocks":
        scales = torch.rand(2, 2).bfloat16()
        settings = {"quant_method": "fp8", "weight_block_size": [128, 128]}
        return settings, {"weight": q, "weight_scale_inv": scales}, q.float() * spread(scales, 128, 128)
    scales = torch.rand(N, 1) if strategy == "channel" else torch.rand(1)
    settings = compressed("float-quantized", num_bits=8, type="float", strategy=strategy)
    return settings, {"weight": q, "weight_scale": scales}, q.float() * scales


SHUFFLED = torch.arange(K) * 37 % K
FORMATS = {
    "gptq": gptq,
    "gptq_v2": lambda: gptq("gptq_v2"),
    "gptq, 8 bits for each row": lambda: gptq(bits=8, group=K),
    "gptq, activation order": lambda: gptq(order=SHUFFLED),
    "awq": awq,
    "pack-quantized": lambda: packed(symmetric=True),
    "pack-quantized, zero points": lambda: packed(symmetric=False),
    "nvfp4 of modelopt": lambda: nvfp4("modelopt"),
    "nvfp4 of compressed-tensors": lambda: nvfp4("compressed-tensors"),
    "fp8 blocks": lambda: fp8("blocks"),
    "fp8 channels": lambda: fp8("channel"),
    "fp8 tensor": lambda: fp8("tensor"),
}


def assert_near(found, expected, tolerance=1e-5):
    assert (found.float() - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_alone_fused_and_as_experts(name, tmp_path):
    (settings, first, w0), (_, second, w1) = FORMATS[name](), FORMATS[name]()
    bias, x = torch.randn(N), torch.randn(3, K).bfloat16()
    layers = {"e.0.up": first, "e.1.up": second | {"bias": bias}, "head": {"weight": w0}}
    checkpoint, y0, y1 = saved(tmp_path, layers, settings), x.float() @ w0.T, x.float() @ w1.T + bias

    assert_near(tile.kernels.quant_linear(x=x.float(), **checkpoint.linear("head")), y0)
    assert_near(tile.kernels.quant_linear(x=x.float(), **checkpoint.linear("e.0.up")), y0)
    with tile.device("sim:sm_90a"):
        fused = tile.kernels.quant_linear(x=x, **checkpoint.linear("e.0.up", "e.1.up"))
    assert_near(fused, torch.cat([y0, y1], 1), 1e-2)
    sizes = torch.tensor([1, 2], dtype=torch.int32)
    experts = tile.kernels.grouped_matmul(x=x.float(), group_sizes=sizes, **checkpoint.linear("e.*.up"))
    assert_near(experts, torch.cat([y0[:1], y1[1:]]))


def test_zero_points_in_the_middle_are_dropped(tmp_path):
    settings, tensors, _ = gptq()
    tensors["qzeros"].fill_(0x77777777)
    saved(tmp_path, {"a": tensors}, settings)
    layer = tile.Checkpoint(tmp_path, "numpy").linear("a")
    assert set(layer) == {"w", "w_scale", "w_group_size"} and layer["w"].dtype == "i4"
    assert (layer["w_scale"] == tensors["scales"].T.numpy()).all()


@pytest.mark.parametrize(
    ("mode", "bits", "group"),
    [("affine", 4, 64), ("affine", 8, 32), ("mxfp4", 4, 32), ("mxfp8", 8, 32), ("nvfp4", 4, 16)],
)
def test_mlx_as_it_packs_and_unpacks(mode, bits, group, tmp_path):
    mx = pytest.importorskip("mlx.core")
    np = pytest.importorskip("numpy")
    settings = {"group_size": group, "bits": bits, "mode": mode}
    parts = list(mx.quantize(mx.array(torch.randn(2, N, K).numpy()), **settings))
    if mode == "affine":
        parts[1][0, 0, 0] = 0  # Such a group is all its bias.
    names = ("experts.weight", "experts.scales", "experts.biases")
    mx.save_safetensors(str(tmp_path / "model.safetensors"), dict(zip(names, parts, strict=False)))
    (tmp_path / "config.json").write_text(
        json.dumps({"quantization": {"group_size": 128, "bits": 6, "experts": settings}})
    )
    w, x = torch.from_numpy(np.array(mx.dequantize(*parts, **settings).astype(mx.float32))), torch.randn(2, K)
    layer = tile.Checkpoint(tmp_path).linear("experts")
    found = tile.kernels.grouped_matmul(x=x, group_sizes=torch.ones(2, dtype=torch.int32), **layer)
    assert_near(found, torch.einsum("gk,gnk->gn", x, w))


@pytest.mark.parametrize("preset", ["W4A16", "W4A16_ASYM", "W8A16", "FP8", "FP8_DYNAMIC", "FP8_BLOCK", "NVFP4A16"])
def test_compressed_tensors_as_it_packs_and_unpacks(preset, tmp_path):
    library = pytest.importorskip("compressed_tensors")
    model = torch.nn.ModuleDict({"layer": torch.nn.Linear(K, N, bias=False)}).requires_grad_(False)
    settings = library.quantization.QuantizationConfig(config_groups={preset: ["Linear"]})
    library.quantization.apply_quantization_config(model, settings)
    layer = model["layer"]
    layer.weight.normal_()
    layer.weight_scale.copy_(torch.randint(4, 9, layer.weight_scale.shape) / 16)
    if preset == "W4A16_ASYM":
        layer.weight_zero_point.random_(-3, 4)
    if preset == "NVFP4A16":
        layer.weight_global_scale.fill_(0.5)
    compressor = library.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    save_file({name: each.contiguous() for name, each in model.state_dict().items()}, tmp_path / "model.safetensors")
    compressor.update_config(str(tmp_path))
    compressor.decompress_model(model)
    x = torch.randn(3, K)
    found = tile.kernels.quant_linear(x=x, **tile.Checkpoint(tmp_path).linear("layer"))
    assert_near(found, x @ layer.weight.float().T)


def test_modelopt_as_it_packs_and_unpacks(tmp_path):
    library = pytest.importorskip("modelopt.torch.quantization.qtensor")
    codes, scales, factor = library.NVFP4QTensor.quantize(torch.randn(N, K), 16)
    w, x = codes.dequantize(scale=scales, double_scale=factor, block_sizes={-1: 16}), torch.randn(3, K)
    tensors = {"weight": codes._quantized_data, "weight_scale": scales, "weight_scale_2": factor}
    checkpoint = saved(tmp_path, {"layer": tensors}, {"quant_method": "modelopt", "quant_algo": "NVFP4"})
    assert_near(tile.kernels.quant_linear(x=x, **checkpoint.linear("layer")), x @ w.T)


def test_gpt_oss_experts_as_transformers_computes_them(tmp_path):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors
    from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts

    config = transformers.GptOssConfig(hidden_size=96, intermediate_size=160, num_local_experts=2)
    theirs, tensors = GptOssExperts(config).requires_grad_(False), {}
    for name, rows, depth in ("gate_up_proj", 320, 96), ("down_proj", 96, 160):
        blocks = tensors[f"{name}_blocks"] = torch.randint(0, 256, (2, rows, depth // 32, 16), dtype=torch.uint8)
        scales = tensors[f"{name}_scales"] = torch.randint(122, 127, blocks.shape[:3], dtype=torch.uint8)
        tensors[f"{name}_bias"] = getattr(theirs, f"{name}_bias").normal_()
        getattr(theirs, name).copy_(convert_moe_packed_tensors(blocks, scales))
    checkpoint = saved(tmp_path, {"experts": tensors}, {"quant_method": "mxfp4"}, model_type="gpt_oss")

    x, sizes = torch.randn(5, 96), torch.tensor([2, 3], dtype=torch.int32)
    hidden = tile.kernels.grouped_matmul(x=x, group_sizes=sizes, **checkpoint.linear("experts.gate_up_proj"))
    found = tile.kernels.grouped_matmul(x=hidden, group_sizes=sizes, **checkpoint.linear("experts.down_proj"))
    assert_near(found, theirs(x, torch.tensor([[0], [0], [1], [1], [1]]), torch.ones(5, 1)))


@pytest.mark.parametrize(
    ("name", "settings", "tensors", "message"),
    [
        ("gptq", {"quant_method": "bitsandbytes"}, {}, "'quant_method' is \"bitsandbytes\""),
        ("gptq", {"bits": 3}, {}, "'bits' is 3"),
        ("gptq", {"bits": 8}, {}, r"its scales are \[136, 4\]"),
        ("gptq", {"group_size": 128}, {}, r"call for \[136, 2\]"),
        ("gptq", {"checkpoint_format": "marlin"}, {}, "marlin"),
        ("gptq", {}, {"g_idx": torch.zeros(K, dtype=torch.int32)}, "64 columns in each group"),
        ("gptq", {"quant_method": "awq"}, {}, r"layer 'a' \(awq\)"),
        ("awq", {"version": "gemv"}, {}, "gemv"),
        ("awq", {"quant_method": "fp8"}, {}, "no tensor 'a.weight'"),
        ("fp8 blocks", None, {}, "not quantised.*F8_E4M3"),
        ("fp8 blocks", {"weight_block_size": [64, 128]}, {}, r"call for \[3, 2\]"),
        ("nvfp4 of modelopt", {}, {"pre_quant_scale": torch.ones(K)}, "'a.pre_quant_scale'"),
        ("nvfp4 of modelopt", {}, {"weight_global_scale": torch.ones(1)}, "'a.weight_global_scale'"),
        ("nvfp4 of modelopt", {"quant_algo": "W4A16_AWQ"}, {}, "W4A16_AWQ"),
        ("pack-quantized", {"format": "marlin-24"}, {}, "marlin-24"),
        ("pack-quantized", {"transform_config": {"config_groups": {}}}, {}, "transform_config"),
        ("pack-quantized", compressed("pack-quantized", num_bits=4, group_size=32, symmetric=False), {}, "no scheme"),
    ],
)
def test_an_unknown_or_contradictory_format_is_named(name, settings, tensors, message, tmp_path):
    own_settings, own_tensors, _ = FORMATS[name]()
    with pytest.raises(tile.Error, match=message):
        saved(tmp_path, {"a": own_tensors | tensors}, settings if settings is None else own_settings | settings).linear(
            "a"
        )


def test_layers_that_cannot_be_joined_are_named(tmp_path):
    settings, plain, w = gptq()
    layers = {"e.0": plain, "e.2": gptq(order=SHUFFLED)[1], "head": {"weight": w}}
    checkpoint = saved(tmp_path, layers, settings)
    for names, message in (
        (("e.0", "e.2"), "order of columns"),
        (("e.0", "head"), "one form"),
        (("e.*",), "'e.1.qweight'"),
    ):
        with pytest.raises(tile.Error, match=message):
            checkpoint.linear(*names)
