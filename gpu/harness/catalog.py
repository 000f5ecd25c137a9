"""What the harness knows of each job: its imports, its memory and how to time it."""

from dataclasses import dataclass

# PyTorch imports its compiler when the first optimizer is made.
TORCH = ("torch._dynamo",)
LLAMA = (*TORCH, "transformers.models.llama.modeling_llama")
ACCELERATE = (*LLAMA, "accelerate")

WARMUP = 3


def arguments(steps: int, warmup: int = WARMUP) -> list[str]:
    return ["--warmup", str(warmup), "--steps", str(steps)]


@dataclass(frozen=True)
class Job:
    name: str
    imports: tuple[str, ...]
    default_mib: int
    """About the most that PyTorch's default allocator holds. It only decides what shares the card."""
    lean_mib: int
    """The same, for the greedier of expandable segments and cudaMallocAsync."""
    timed_steps: int = 10
    timed_rounds: int = 1

    @property
    def timed_arguments(self) -> list[str]:
        return arguments(self.timed_steps)


JOBS = {
    job.name: job
    for job in (
        Job("finetune", LLAMA, 28800, 25700),
        Job("finetune_fixed", LLAMA, 28800, 26500),
        Job("generate", LLAMA, 11700, 10900),
        # Its speed is that of launching kernels, which is noisy.
        Job("decode", LLAMA, 12500, 12500, timed_steps=50, timed_rounds=3),
        Job("vision", (*TORCH, "torchvision"), 13900, 9100),
        Job("two_streams", TORCH, 23900, 14200),
    )
}
"""Those of jobs.py."""

MORE_JOBS = {
    job.name: job
    for job in (
        Job("adapters", (*LLAMA, "peft"), 16000, 12500),
        Job("graph_net", TORCH, 24000, 13000),
        Job("unet", TORCH, 18000, 13000),
    )
}
"""Those of more_jobs.py."""

ALL_JOBS = JOBS | MORE_JOBS

PEERS = {
    job.name: job
    for job in (
        Job("save_on_cpu", LLAMA, 15000, 15000),
        Job("checkpointing", LLAMA, 15000, 15000),
        Job("cpu_offload", ACCELERATE, 12500, 12500),
        Job("device_map", ACCELERATE, 12500, 12500),
    )
}
"""Those of peer_jobs.py."""
