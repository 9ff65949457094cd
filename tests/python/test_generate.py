"""The example `generate` beside transformers, and the decode benchmark's own check."""

import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import numpy as np  # noqa: E402
from huggingface_hub import snapshot_download  # noqa: E402

from tile._library import library_path  # noqa: E402

ROOT, PROGRAM = Path(__file__).parents[2], library_path().parents[1] / "bin" / "generate"
SIMULATORS = [
    *(f"sim:sm_{chip}" for chip in ("80", "86", "89", "90a", "100a", "100f", "120f")),
    *("sim:metal", "sim:ascend-a2", "sim:ascend-a5"),
]
PROMPT = [*range(3, 20)]  # It ends on the second page.

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="the examples are not built")


def generate(folder, prompt, **flags):
    words = [str(word) for name, value in flags.items() for word in (f"--{name}", value)]
    done = subprocess.run([PROGRAM, folder, *words], input=" ".join(map(str, prompt)), capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return [int(line) for line in done.stdout.split()]


def test_smollm2_gives_the_tokens_of_transformers():
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    question = "Explain why a matrix product is computed in tiles."
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_dict=False
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=32, do_sample=False)[0, len(prompt) :].tolist()
    assert len(expected) == 32
    assert generate(folder, prompt, device="cpu", dtype="f32", tokens=32) == expected

    script = [sys.executable, ROOT / "examples/generate/chat.py", question, "--model", folder, "--program", PROGRAM]
    text = subprocess.check_output([*script, "--device", "cpu", "--tokens", "8"], text=True)
    assert text.strip() == tokenizer.decode(expected[:8]).strip()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A sharded model with biases and Llama 3's frequencies, and its logits for the second new token."""
    torch.manual_seed(0)
    rope = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    config = transformers.LlamaConfig(
        vocab_size=200,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        attention_bias=True,
        eos_token_id=None,
        rope_parameters={"rope_type": "llama3", "rope_theta": 500.0, **rope},
    )
    model, folder = transformers.LlamaForCausalLM(config).requires_grad_(False), tmp_path_factory.mktemp("small")
    for name, parameter in model.named_parameters():
        parameter.normal_(float("norm" in name), 0.15)
    model.save_pretrained(folder, max_shard_size="100KB")
    first = int(model(torch.tensor([PROMPT])).logits[0, -1].argmax())
    return folder, model(torch.tensor([[*PROMPT, first]])).logits[0, -1].numpy()


def logits_of(folder, **flags):
    generate(folder, PROMPT, **{"tokens": 2, "dtype": "f32", "logits": folder / "logits.npy", **flags})
    return np.load(folder / "logits.npy")[0]


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("device", ["cpu", *SIMULATORS, *["cuda"] * torch.cuda.is_available()])
def test_a_small_model_gives_the_logits_of_ref(small, device):
    folder, expected = small
    reference = logits_of(folder, device="ref")
    assert error(reference, expected) < 1e-5
    assert error(logits_of(folder, device=device), reference) < 1e-5


def test_weights_are_quantised_at_load(small):
    flags = {"tokens": 1, "quantize": "f8e4m3", "dtype": "bf16"}
    exact, reference = logits_of(small[0], device="ref", tokens=1), logits_of(small[0], device="ref", **flags)
    assert 0.02 < error(reference, exact) < 0.2
    assert error(logits_of(small[0], device="sim:sm_90a", **flags), reference) < 0.03


def test_sampling_follows_the_seed_and_the_temperature(small):
    def draw(**flags):
        return generate(small[0], PROMPT, device="cpu", tokens=12, **flags)

    assert draw(temperature=1, seed=1) == draw(temperature=1, seed=1) != draw(temperature=1, seed=2)
    assert draw(temperature=1e-6) == draw()


@pytest.mark.parametrize(
    ("prompt", "message"), [([200], "no token 200"), (["hello"], "only numbers"), ([], "one token")]
)
def test_a_bad_prompt_is_refused(small, prompt, message):
    with pytest.raises(RuntimeError, match=message):
        generate(small[0], prompt, device="cpu")


def test_the_decode_benchmark_checks_its_step():
    command = [sys.executable, ROOT / "bench/decode/gpu.py", "--device", "sim:sm_90a"]
    assert subprocess.check_output(command, text=True).count(": error") == 2
