"""The benchmark's rows and their targets, the most important first."""

from dataclasses import dataclass

from harness.catalog import MORE_JOBS, WARMUP
from harness.traces import STEPS

ASSUMED_LINK_GB_S = 55
MAX_PREDICTION_ERROR = 0.15
MAX_UNSTEADY_STEPS = 3

LRU = "lru"


@dataclass(frozen=True)
class Rival:
    """A job of peer_jobs.py, or the row's own job under `--policy lru`."""

    name: str
    min_speedup: float | None = None
    warmup: int = WARMUP
    steps: int = STEPS["long"]
    slow: bool = False
    """It warms up while others are built."""

    @property
    def group(self) -> str:
        """Its name in `--rows`."""
        return LRU if self.name == LRU else "peers"


@dataclass(frozen=True)
class Row:
    group: str
    """Its name in `--rows`."""
    job: str
    gib: int | None
    """The budget. `None` is half of the plain run's peak live memory."""
    max_time: float | None = None
    """Over the plain run's, with the assumed link."""
    max_fetch: float | None = None
    """Over the optimum."""
    rivals: tuple[Rival, ...] = ()
    late: bool = False
    """It runs in the second round, as a row must whose budget comes from a plain run."""

    @property
    def steps_alike(self) -> bool:
        return self.job in ("finetune_fixed", "decode")


TRAINING_PEERS = (Rival("save_on_cpu", 2.5, warmup=2, steps=3, slow=True), Rival("checkpointing"))
DECODING_PEERS = (
    Rival("cpu_offload", 20, warmup=1, steps=2, slow=True),
    Rival("device_map", 5, warmup=2, steps=3, slow=True),
)

ROWS = (
    Row("16", "finetune_fixed", 16, max_time=2.3, max_fetch=1.15),
    Row("20", "finetune_fixed", 20, max_time=1.5),
    Row("8", "finetune_fixed", 8, max_time=5),
    Row("14", "finetune_fixed", 14, rivals=TRAINING_PEERS),
    Row("decode", "decode", 8, rivals=DECODING_PEERS),
    *(
        Row("half", job, None, max_fetch=1.3, rivals=(Rival(LRU, 1),), late=True)
        for job in ("finetune", "vision", "generate", *MORE_JOBS)
    ),
    Row("12", "finetune_fixed", 12, late=True),
)

GROUPS = (*dict.fromkeys(row.group for row in ROWS), "peers", LRU)


def scaled(max_time: float, link_gb_s: float) -> float:
    """A time target for this link. What it allows beyond the plain run's time is the link's part."""
    return 1 + (max_time - 1) * max(1, ASSUMED_LINK_GB_S / link_gb_s)
