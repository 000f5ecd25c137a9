"""What `vramp replay` expects of one step in steady state: a long trace's figures less a short one's."""

from dataclasses import dataclass, fields
from pathlib import Path

from . import traces
from .child import Failure
from .launcher import Launcher
from .run import parse_object


@dataclass(frozen=True)
class Forecast:
    seconds: float
    fitting_seconds: float
    """With no budget. Like `seconds`, it includes any difference between the two recordings' set-up."""
    bytes_in: float
    optimal_bytes_in: float


class Forecaster:
    """Starts both replays at once. They need only the CPU."""

    def __init__(self, launcher: Launcher, folder: Path, job: str, budget: int, link_gb_s: float) -> None:
        flags = ("--vram", str(budget), "--link", str(link_gb_s), "--json")
        self._timeout = launcher.timeout
        self._replays = [
            launcher.vramp("replay", str(traces.path(folder, job, length)), *flags)
            for length in ("long", "short")
        ]

    def wait(self) -> Forecast:
        try:
            long, short = (parse_object(run.output(self._timeout), "vramp replay") for run in self._replays)
            return Forecast(*(traces.per_step(long, short, field.name) for field in fields(Forecast)))
        except KeyError as error:
            raise Failure(f"vramp replay gave no {error}") from None
        finally:
            for run in self._replays:
                run.stop()
