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
    built_mib: int
    """The same, before the first step."""
    launch_bound: bool = False
    """Its speed is that of launching kernels, which is noisy, and its steps are all alike."""

    @property
    def turns(self) -> int:
        return 20 if self.launch_bound else 5

    @property
    def turn_steps(self) -> int:
        return 3 if self.launch_bound else 2

    @property
    def timed_arguments(self) -> list[str]:
        """For a duel, and for the runs whose memory figures are compared with it."""
        return arguments(self.turns * self.turn_steps)


JOBS = {
    job.name: job
    for job in (
        Job("finetune", LLAMA, 34400, 25900, 2200),
        Job("finetune_fixed", LLAMA, 27900, 26400, 2200),
        Job("generate", LLAMA, 13800, 10900, 2200),
        Job("decode", LLAMA, 11800, 11800, 11800, launch_bound=True),
        Job("vision", (*TORCH, "torchvision"), 13900, 9100, 200),
        Job("two_streams", TORCH, 23900, 14200, 400),
    )
}
"""Those of jobs.py."""

MORE_JOBS = {
    job.name: job
    for job in (
        Job("adapters", (*LLAMA, "peft"), 16000, 12500, 2200),
        Job("graph_net", TORCH, 24000, 13000, 100),
        Job("unet", TORCH, 18000, 13000, 200),
    )
}
"""Those of more_jobs.py."""

ALL_JOBS = JOBS | MORE_JOBS

PEERS = {
    job.name: job
    for job in (
        Job("save_on_cpu", LLAMA, 16000, 16000, 2200),
        Job("checkpointing", LLAMA, 16000, 16000, 2200),
        Job("cpu_offload", ACCELERATE, 11800, 11800, 11800),
        Job("device_map", ACCELERATE, 11800, 11800, 11800),
    )
}
"""Those of peer_jobs.py."""
