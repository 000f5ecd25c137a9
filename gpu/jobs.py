"""Ordinary PyTorch jobs that know nothing of the allocator under them.

    python jobs.py JOB [--warmup N] [--steps N] [--verify] [--snapshot FILE.pickle]

Models have random weights, so nothing is downloaded. The last line printed is JSON: the seconds
per step, a checksum of the results, and PyTorch's own memory figures where it can give them.

The checksum is too coarse to prove a run right. --verify uses deterministic kernels and adds a
digest of every output, weight and optimizer state, which must match bit for bit. Do not time it.
"""

import argparse
import hashlib
import json
import os
import pickle
import random
import time
from collections.abc import Callable
from typing import Any

import torch  # type: ignore[import-not-found, import-untyped, unused-ignore]

Loss = Callable[[], torch.Tensor]
Step = Callable[[], Any]

DEV = "cuda"
DIGEST = hashlib.sha256()
OPTIMIZERS: list[torch.optim.Optimizer] = []


def witness(tensor: torch.Tensor) -> torch.Tensor:
    """Adds a result to the digest, under --verify."""
    if torch.are_deterministic_algorithms_enabled():
        DIGEST.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy())
    return tensor


def final_digest() -> str:
    for optimizer in OPTIMIZERS:
        for weight, state in optimizer.state.items():
            for tensor in (weight, *state.values()):
                witness(tensor)
    return DIGEST.hexdigest()


def llama(layers: int, hidden: int, heads: int) -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM  # type: ignore[import-not-found, import-untyped, unused-ignore]

    config = LlamaConfig(
        vocab_size=32000,
        hidden_size=hidden,
        intermediate_size=hidden * 11 // 4,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=heads // 4,
        max_position_embeddings=8192,
    )
    torch.set_default_dtype(torch.bfloat16)
    with torch.device(DEV):
        model = LlamaForCausalLM(config)
    torch.set_default_dtype(torch.float32)
    return model


def trainer(model: torch.nn.Module, loss_of: Loss) -> Step:
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-4)
    OPTIMIZERS.append(optimizer)
    model.train()

    def step() -> Any:
        loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return witness(loss).item()

    return step


def language_loss(model: torch.nn.Module, batch: int, shortest: int, longest: int) -> Loss:
    def loss() -> torch.Tensor:
        length = random.randint(shortest, longest)
        ids = torch.randint(0, 32000, (batch, length), device=DEV)
        return model(input_ids=ids, labels=ids, use_cache=False).loss

    return loss


def finetune() -> Step:
    """A 1B-parameter language model, with another sequence length in every batch."""
    model = llama(22, 2048, 32)
    return trainer(model, language_loss(model, 4, 256, 2048))


def finetune_fixed() -> Step:
    """The same model with one sequence length: every step repeats the last."""
    model = llama(22, 2048, 32)
    return trainer(model, language_loss(model, 4, 2048, 2048))


def generate() -> Step:
    """Batched text generation with a growing key-value cache."""
    model = llama(22, 2048, 32).eval()

    def step() -> Any:
        ids = torch.randint(0, 32000, (random.randint(8, 48), random.randint(200, 2000)), device=DEV)
        out = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=4, do_sample=False)
        return witness(out[:, ids.shape[1] :]).sum().item()

    return step


def decode() -> Step:
    """One token at a time through 12 GB of weights: a cyclic scan, the worst case for LRU."""
    model = llama(32, 4096, 32).eval()

    def step() -> Any:
        with torch.no_grad():
            ids = torch.randint(0, 32000, (1, 1), device=DEV)
            return witness(model(input_ids=ids, use_cache=False).logits).float().abs().mean().item()

    return step


def vision() -> Step:
    """ResNet-50 on images whose size changes from batch to batch."""
    import torchvision  # type: ignore[import-not-found, import-untyped, unused-ignore]

    model = torchvision.models.resnet50().to(DEV)

    def loss() -> torch.Tensor:
        height, width = (32 * random.randint(5, 14) for _ in range(2))
        images = torch.randn(64, 3, height, width, device=DEV)
        labels = torch.randint(0, 1000, (64,), device=DEV)
        with torch.autocast(DEV, torch.bfloat16):
            return torch.nn.functional.cross_entropy(model(images), labels)

    return trainer(model, loss)


def two_streams() -> Step:
    """Inputs prefetched on a side stream and handed over with record_stream."""
    side = torch.cuda.Stream()
    layers = [m for _ in range(6) for m in (torch.nn.Linear(4096, 4096), torch.nn.GELU())]
    model = torch.nn.Sequential(*layers).to(DEV, torch.bfloat16)
    source = torch.randn(65536, 4096, dtype=torch.bfloat16).pin_memory()

    def loss() -> torch.Tensor:
        with torch.cuda.stream(side):
            batch = source[: random.randint(8192, 65536)].to(DEV, non_blocking=True).float().tanh().bfloat16()
        torch.cuda.current_stream().wait_stream(side)
        batch.record_stream(torch.cuda.current_stream())
        return model(batch).float().square().mean()

    return trainer(model, loss)


JOBS = {job.__name__: job for job in (finetune, finetune_fixed, generate, decode, vision, two_streams)}


def memory_figures() -> dict[str, int]:
    try:
        return {
            "peak_live_mib": torch.cuda.max_memory_allocated() >> 20,
            "peak_held_mib": torch.cuda.max_memory_reserved() >> 20,
        }
    except RuntimeError:
        return {}


def main(jobs: dict[str, Callable[[], Step]]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--warmup", type=int, default=3, help="steps before the timed ones")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--verify", action="store_true", help="print a digest of all results")
    parser.add_argument("--snapshot", help="write a PyTorch memory snapshot here")
    args = parser.parse_args()
    if args.verify:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        torch.use_deterministic_algorithms(True)
    random.seed(1)
    torch.manual_seed(1)
    if args.snapshot:
        torch.cuda.memory._record_memory_history(context=None, max_entries=2_000_000)
    step = jobs[args.job]()
    checksum = sum(step() for _ in range(args.warmup))
    start = time.perf_counter()
    checksum += sum(step() for _ in range(args.steps))
    torch.cuda.synchronize()
    seconds = (time.perf_counter() - start) / args.steps
    if args.snapshot:
        with open(args.snapshot, "wb") as file:
            pickle.dump(torch.cuda.memory._snapshot(), file)
    result = {"job": args.job, "s_per_step": round(seconds, 4), "checksum": checksum, **memory_figures()}
    if args.verify:
        result["digest"] = final_digest()
    print(json.dumps(result))


if __name__ == "__main__":
    main(JOBS)
