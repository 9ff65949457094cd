"""Decoding on the CPU: two linear layers beside PyTorch's, and the example `generate` beside transformers.

    TILE_NUM_THREADS=N OMP_NUM_THREADS=N python bench/decode/cpu.py

The sides take turns, and each speed is a median. The memory is read from Linux's /proc.
"""

import itertools
import math
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers
from huggingface_hub import snapshot_download

import tile

MODEL, PROMPT, TOKENS = "HuggingFaceTB/SmolLM2-135M-Instruct", [504, 3575, 282, 4649, 314], 32
PROGRAM = Path(__file__).parents[2] / "build" / "bin" / "generate"


def median_milliseconds(works: Sequence[Callable[[], object]], rounds: int = 21) -> list[float]:
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for times, work in zip(samples, works, strict=True):
            work()
            begin = time.perf_counter()
            work()
            times.append(1e3 * (time.perf_counter() - begin))
            time.sleep(0.02)  # Its threads stop spinning before the other side starts.
    return [statistics.median(times) for times in samples]


def checked_linear(x: torch.Tensor, w: torch.Tensor) -> tile.Launch:
    launch = tile.kernels.matmul.prepare(a=x, b=w, b_trans=True)
    launch()
    torch.testing.assert_close(launch.outputs["out"].float(), F.linear(x.float(), w.float()), rtol=1e-2, atol=1e-2)
    return launch


def linear_layers() -> None:
    x, w = torch.randn(8, 2048), torch.randn(8192, 2048)
    row, halves = x[:1].bfloat16(), w.bfloat16()
    ours, theirs = median_milliseconds([checked_linear(row, halves), lambda: F.linear(row, halves)])
    print(f"bf16 1x8192x2048: Tile {ours:.2f} ms, PyTorch {theirs:.2f} ms; speed beside it {theirs / ours:.2f}")
    one, eight = median_milliseconds([checked_linear(x[:1], w), checked_linear(x, w)])
    print(f"f32 8x8192x2048: {eight:.2f} ms, which is {eight / one:.2f} times that of one row")


class Clock:
    """A streamer of transformers, which notes when each token comes."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        self.tokens_a_second = 1 / statistics.median(b - a for a, b in itertools.pairwise(self.times))


def download(model: str) -> str:
    return str(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))


def whole_model() -> None:
    folder = download(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ours, theirs = [], []
    for _ in range(5):
        clock = Clock()
        tokens = model.generate(torch.tensor([PROMPT]), max_new_tokens=TOKENS, do_sample=False, streamer=clock)
        command = [str(PROGRAM), folder, "--device", "cpu", "--tokens", str(TOKENS)]
        done = subprocess.run(command, input=" ".join(map(str, PROMPT)), capture_output=True, text=True, check=True)
        if list(map(int, done.stdout.split())) != tokens[0, len(PROMPT) :].tolist():
            raise RuntimeError("generate gives other tokens than transformers")
        ours.append(float(done.stderr.split()[0]))
        theirs.append(clock.tokens_a_second)
    mine, peer = statistics.median(ours), statistics.median(theirs)
    print(f"{MODEL}: Tile {mine:.1f} tokens a second, transformers {peer:.1f}; speed beside it {mine / peer:.2f}")


def resident_bytes(folder: str, cache: str) -> tuple[int, int]:
    """The peak of `generate` once it has compiled everything, and how much of that is libtile's code."""
    command, environment = [str(PROGRAM), folder, "--device", "cpu"], os.environ | {"TILE_CACHE_DIR": cache}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as child:
        assert child.stdin and child.stdout
        with child.stdin:
            child.stdin.write(" ".join(map(str, PROMPT)))
        for _ in range(3):
            child.stdout.readline()
        child.send_signal(signal.SIGSTOP)
        status, maps = (Path(f"/proc/{child.pid}/{name}").read_text() for name in ("status", "smaps"))
        child.kill()
    peak = re.findall(r"VmHWM:\s*(\d+)", status)[0]
    code = re.findall(r" r-.p [^\n]*/libtile\.so\n.*?Rss:\s*(\d+)", maps, re.DOTALL)
    return 1024 * int(peak), 1024 * sum(map(int, code))


def memory(model: str) -> None:
    folder = download(model)
    config = transformers.AutoConfig.from_pretrained(folder)
    positions = 16 * math.ceil((len(PROMPT) + TOKENS) / 16)
    keys_and_values = 2 * config.num_hidden_layers * positions * config.num_key_value_heads * config.head_dim * 4
    needed = Path(folder, "model.safetensors").stat().st_size + keys_and_values
    with tempfile.TemporaryDirectory() as cache:
        for run in ("first", "second"):
            peak, code = resident_bytes(folder, cache)
            print(
                f"{model}, {run} run: a peak of {peak / 1e6:.0f} MB, which is {peak / needed:.2f} times the weights "
                f"and the cache; {(peak - code) / needed:.2f} without the {code / 1e6:.0f} MB of libtile's code"
            )


if __name__ == "__main__":
    linear_layers()
    whole_model()
    memory(MODEL)
    memory(MODEL.replace("135M", "360M"))
