"""Runs a Llama of the `transformers` library with its linear layers, norms, SwiGLU and attention on Tile.

python examples/hugging_face.py [PROMPT...]
"""

import sys
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.masking_utils import sdpa_mask
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm

import tile.functional as T

MODEL = "HuggingFaceTB/SmolLM2-135M"


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return T.linear(x, self.weight, self.bias)


class RmsNorm(LlamaRMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return T.rms_norm(x, self.weight, self.variance_epsilon)


class Mlp(LlamaMLP):
    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(T.swiglu(self.gate_proj(x), self.up_proj(x)))


def attention(
    module: nn.Module, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    # With no mask, several queries are the start of the sequence, and any further keys are an empty part of a cache.
    if mask is None and q.shape[2] > 1:
        k, v = k[:, :, : q.shape[2]], v[:, :, : q.shape[2]]
    return T.attention(q, k, v, mask, causal=mask is None, scale=scaling).transpose(1, 2), None


transformers.AttentionInterface.register("tile", attention)
transformers.AttentionMaskInterface.register("tile", sdpa_mask)


def move_to_tile(model: Any) -> None:
    """In place. The parameters stay the same objects, so checkpoints and optimisers are not affected."""
    if model.config.model_type != "llama" or model.config.hidden_act != "silu" or model.config.attention_dropout:
        raise ValueError("the model must be a Llama with SwiGLU and no dropout in its attention")
    replacements = {nn.Linear: Linear, LlamaRMSNorm: RmsNorm, LlamaMLP: Mlp}
    for module in model.modules():
        module.__class__ = replacements.get(type(module), type(module))
    model.set_attn_implementation("tile")


def load(device: str) -> tuple[Any, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left", pad_token="<|endoftext|>")
    return tokenizer, transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).to(device)


def main() -> None:
    tokenizer, model = load("cuda" if torch.cuda.is_available() else "cpu")
    move_to_tile(model)
    batch = tokenizer(sys.argv[1:] or ["A compiler is"], padding=True, return_tensors="pt").to(model.device)
    tokens = model.generate(**batch, max_new_tokens=24, do_sample=False, pad_token_id=tokenizer.pad_token_id)
    print(*tokenizer.batch_decode(tokens, skip_special_tokens=True), sep="\n\n")


if __name__ == "__main__":
    main()
