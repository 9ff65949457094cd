"""SmolLM2-135M on Tile's operators, beside the same weights on PyTorch's."""

import collections
import copy
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

import tile.functional as T  # noqa: E402

PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):",
    "A matrix product is computed in tiles, because the memory that lies nearest to the arithmetic units is",
]


@pytest.fixture(scope="module", params=["cpu", *["cuda"] * torch.cuda.is_available()])
def models(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples")
        import hugging_face
    tokenizer, theirs = hugging_face.load(request.param)
    ours = copy.deepcopy(theirs)
    hugging_face.move_to_tile(ours)
    batch = tokenizer(PROMPTS, padding=True, return_tensors="pt").to(request.param)
    assert not batch.attention_mask.all()
    return batch, ours, theirs


class Counts(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.of = collections.Counter()

    def __torch_dispatch__(self, operator, types, arguments=(), named=None):
        self.of[operator.name()] += 1
        return operator(*arguments, **named or {})


@pytest.mark.parametrize("is_padded", [True, False])
def test_every_parameter_gets_pytorchs_gradient(models, is_padded):
    batch, ours, theirs = models
    tokens, mask = (batch.input_ids, batch.attention_mask) if is_padded else (batch.input_ids[-1:], None)
    target = tokens[:, 1:] if mask is None else tokens[:, 1:].masked_fill(mask[:, :-1] == 0, -100)

    def step(model, cross_entropy):
        logits = model(tokens, attention_mask=mask, use_cache=False).logits[:, :-1]
        loss = cross_entropy(logits.flatten(0, 1), target.flatten())
        return loss.item(), torch.autograd.grad(loss, list(model.parameters()))

    with Counts() as counts:
        loss, gradients = step(ours, T.cross_entropy)
    expected_loss, expected = step(theirs, torch.nn.functional.cross_entropy)

    layers = ours.config.num_hidden_layers
    assert counts.of["tile::matmul"] == 3 * (7 * layers + 1) and not counts.of["aten::mm"]
    assert counts.of["tile::rms_norm_backward"] == 2 * layers + 1
    assert counts.of["tile::attention_backward"] == counts.of["tile::swiglu_backward"] == layers
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    for (name, _), found, wanted in zip(ours.named_parameters(), gradients, expected, strict=True):
        # PyTorch's own float32 gradients differ from its float64 ones by up to 3.5e-4.
        assert (found - wanted).norm() < 1e-3 * wanted.norm(), name


def test_a_padded_batch_generates_pytorchs_tokens(models):
    batch, ours, theirs = models
    options = {"min_new_tokens": 16, "max_new_tokens": 16, "do_sample": False, "pad_token_id": 0}
    assert ours.generate(**batch, **options).tolist() == theirs.generate(**batch, **options).tolist()
