"""Every row: its program, its budget, its modes, and what is asked of it beyond the right result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

PLAIN, DEFAULT, CHECK, SAFE, KEEP = "plain", "default", "check", "safe", "keep-allocator"
MODES = (PLAIN, DEFAULT, CHECK, SAFE, KEEP)

FRAMEWORKS = ("PyTorch", "JAX", "CuPy")
"""Their rows must be right with `--vram` alone, and under `--check`. Others may need `--safe`."""
CPP = "CUDA C++"


@dataclass(frozen=True)
class Row:
    name: str
    family: str
    title: str
    program: str
    """A script in `programs/` or a binary of `build.py`, a space, and the function to run."""
    seconds: int
    """About how long a run takes. It decides the order and the timeout."""
    modes: tuple[str, ...]
    budget_mib: int = 256
    flags: tuple[str, ...] = ()
    keep_flags: tuple[str, ...] = ()
    """More flags for `--keep-allocator`."""
    keep_fits_mib: int | None = None
    """A budget for `--keep-allocator` in which the job fits, if it cannot page there."""
    env: Mapping[str, str] = field(default_factory=dict)
    plain_env: Mapping[str, str] = field(default_factory=dict)
    interpreter_arguments: tuple[str, ...] = ()
    tolerance: float | None = None
    """How far samples may differ, over their array's largest, where a plain run does not repeat."""
    copies: int = 1
    """How many run at once, each under a `vramp run` of its own."""
    interrupted: bool = False
    """It gets SIGINT when it is ready."""
    dies: bool = False
    """SIGINT kills it, after its result and before any statistics."""
    crowded: bool = False
    """Another process takes the card's free memory when it is ready."""
    says: tuple[str, ...] = ()
    """Patterns that standard error must have under vramp."""
    hiding_kernel: str | None = None
    """The kernel that uses pointers which vramp cannot see."""

    @property
    def timeout(self) -> int:
        """Short rows get less, so that a few that hang do not use up the deadline."""
        return 20 + 4 * self.seconds


def torch(name: str, title: str, program: str, seconds: int = 7, *more: str, **rest: Any) -> Row:
    modes = (PLAIN, DEFAULT, CHECK, *more)
    return Row(f"torch_{name}", "PyTorch", title, f"torch_{program}", seconds, modes, **rest)


def jax(name: str, title: str, function: str, *more: str, **rest: Any) -> Row:
    # JAX takes 75% of total memory as one buffer. Plain, that would leave the other runs none.
    # Under vramp the total includes --host.
    rest |= {"plain_env": {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.05"}, "keep_flags": ("--host", "1536MiB")}
    modes = (PLAIN, DEFAULT, CHECK, *more)
    return Row(f"jax_{name}", "JAX", title, f"jax_programs.py {function}", 12, modes, **rest)


def cupy(name: str, title: str, function: str, *more: str) -> Row:
    return Row(
        f"cupy_{name}", "CuPy", title, f"cupy_programs.py {function}", 6, (PLAIN, DEFAULT, CHECK, *more)
    )


def cpp(name: str, title: str, program: str, seconds: int = 2, **rest: Any) -> Row:
    rest.setdefault("modes", (PLAIN, DEFAULT, CHECK, SAFE))
    return Row(f"cpp_{name}", CPP, title, program, seconds, **rest)


TRAINING = "training.py training"
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
ASYNC = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=1")
TIERS_FULL = ("caught OutOfMemoryError", r"^vramp: (?=.*host memory)(?=.*--host)")

# fmt: off
TORCH_ROWS = (
    torch("default", "Training on the default allocator", TRAINING, 7, SAFE, KEEP),
    torch("expandable", "`expandable_segments:True` in the environment", TRAINING, 7, KEEP,
          env=EXPANDABLE, keep_fits_mib=4096),
    torch("expandable_code", "`expandable_segments:True` set in `os.environ`", "expandable.py training"),
    torch("async", "`backend:cudaMallocAsync`", TRAINING, env=ASYNC),
    torch("compile", "`torch.compile`, forward and backward", "graphs.py compiled", 30, tolerance=1e-3),
    torch("reduce_overhead", "`torch.compile` with `reduce-overhead`", "graphs.py reduce_overhead", 25,
          tolerance=1e-3),
    torch("graphs", "Explicit CUDA graphs that share a pool", "graphs.py explicit_graphs", 8, SAFE),
    torch("triton", "Triton kernels, also with a pointer table", "triton.py pointers", 10),
    torch("tma_host", "Triton with TMA descriptors made on the host", "triton.py host_descriptors", 10),
    torch("tma_device", "Triton with TMA descriptors made by the kernel", "triton.py device_descriptors", 10),
    torch("fused", "Fused AdamW", "training.py fused_optimizer", 11),
    torch("foreach", "Foreach AdamW", "training.py foreach_optimizer", 11),
    torch("cudnn", "cuDNN autotuning", "operators.py cudnn_autotuning", 12, tolerance=2e-3),
    torch("flash", "Flash attention", "operators.py flash_attention"),
    torch("linalg", "Batched linear algebra", "operators.py batched_linalg", 9, SAFE, KEEP),
    torch("sparse", "Sparse tensors", "operators.py sparse_tensors"),
    torch("embedding", "Embedding backward with `scale_grad_by_freq`", "operators.py embedding_backward",
          tolerance=1e-4),
    torch("cat", "`torch.cat` of many tensors", "operators.py concatenation"),
    torch("grouped_mm", "`torch._grouped_mm`", "operators.py grouped_mm"),
    torch("loader", "DataLoader with forked workers and pinned memory", "training.py data_loader", 8),
    torch("checkpoint", "Saving and loading a checkpoint", "training.py checkpoint", 9),
    torch("weights", "A model whose weights exceed the budget", "training.py large_weights", 7, SAFE),
    torch("snapshots", "Memory snapshots", "allocator.py snapshots"),
    torch("statistics", "Memory statistics", "allocator.py statistics"),
    torch("mem_pool", "`MemPool`", "allocator.py mem_pool"),
    torch("record_stream", "`record_stream`", "allocator.py record_stream"),
    torch("oom", "`OutOfMemoryError` when all tiers are full, then going on", "allocator.py out_of_memory",
          flags=("--host", "1GiB"), says=TIERS_FULL),
    torch("nccl", "`torchrun` with NCCL and DDP, one rank", "processes.py nccl", 20,
          budget_mib=448, interpreter_arguments=TORCHRUN, env={"NCCL_SOCKET_IFNAME": "lo"}),
    torch("shared", "Tensors shared between processes", "processes.py shared_tensors", 14),
    torch("two", "Two `vramp run` processes on one card", "processes.py side_by_side", 8, copies=2),
    torch("ctrl_c", "Ctrl-C, caught", "processes.py interrupted", interrupted=True),
)

OTHER_PYTHON_ROWS = (
    jax("jit", "Jitted steps of several kernels", "jitted_steps", KEEP),
    jax("loops", "`scan` and `while_loop`", "loops", KEEP),
    jax("conv", "cuDNN convolutions", "convolutions", tolerance=2e-3),
    jax("linalg", "Batched linear algebra", "batched_linalg", tolerance=1e-4),
    cupy("fft", "FFT", "transforms", KEEP),
    cupy("sort", "Sort and argsort", "sorting"),
    cupy("solvers", "LU, Cholesky and QR", "solvers"),
    cupy("linalg", "Batched linear algebra", "batched_linalg", KEEP),
    cupy("sparse", "Sparse matrices", "sparse_matrices"),
    cupy("concatenate", "`concatenate` of many arrays", "concatenation"),
    Row("numba", "Numba", "Kernels on two streams", "numba_programs.py kernels", 6,
        (PLAIN, DEFAULT, CHECK, SAFE)),
)

CPP_ROWS = (
    cpp("thrust", "Thrust", "thrust algorithms"),
    cpp("cublas", "cuBLAS with pointer arrays", "libraries pointer_arrays", 3),
    cpp("cufft", "cuFFT", "libraries transforms", 3),
    cpp("pitched", "Pitched and 3D copies", "runtime pitched_copies"),
    cpp("textures", "Linear, pitched and array textures", "runtime textures"),
    cpp("many_textures", "Textures on more memory than the budget", "runtime many_textures"),
    cpp("per_thread", "Per-thread default streams", "per_thread default_streams"),
    cpp("threads", "Eight host threads", "threads own_streams"),
    cpp("cooperative", "Cooperative launches", "runtime cooperative"),
    cpp("linked", "Linked lists in device memory", "pointers linked_lists"),
    cpp("constant", "Pointers in `__constant__` memory", "pointers constant_memory"),
    cpp("xored", "Pointers that are stored XOR-ed", "pointers xored", hiding_kernel="follow_hidden"),
    cpp("mapped", "Pointers in mapped host memory", "pointers mapped_host"),
    cpp("graph_capture", "Captured graphs", "graphs captured"),
    cpp("graph_update", "A hand-built graph, updated whole", "graphs whole_updates"),
    cpp("graph_nodes", "A hand-built graph, updated node by node", "graphs node_updates"),
    cpp("graph_children", "Child graphs", "graphs children"),
    cpp("graph_alloc", "Allocation nodes", "graphs allocation_nodes"),
    cpp("graph_conditional", "Conditional nodes", "graphs conditional_nodes"),
    cpp("graph_large", "A graph that names more than the budget", "graphs all_buffers"),
    cpp("vmm", "The program's own virtual memory calls", "memory own_mappings"),
    cpp("managed", "Managed memory", "memory managed"),
    cpp("pool", "The program's own pool", "memory own_pool"),
    cpp("ipc", "`cudaIpc` between two processes", "memory ipc_owner", 3),
    cpp("reset", "Device reset", "process device_reset", 3),
    cpp("fork", "`fork`", "process forking"),
    cpp("exec", "`exec` with work in flight", "process before_exec", 3),
    cpp("exit", "Exit with work in flight", "process exit_in_flight"),
    cpp("ctrl_c", "Ctrl-C, not caught", "process until_interrupted", interrupted=True, dies=True),
    cpp("shared_card", "Another process takes the card's free memory", "memory growing",
        budget_mib=1024, crowded=True, modes=(PLAIN, DEFAULT, SAFE)),
)
# fmt: on

ROWS = {row.name: row for row in (*TORCH_ROWS, *OTHER_PYTHON_ROWS, *CPP_ROWS)}
