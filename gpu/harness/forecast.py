"""What `vramp replay` expects of one step in steady state: the part of a long trace that a short lacks."""

from dataclasses import dataclass, fields
from pathlib import Path

from . import traces
from .child import Child, Failure
from .launcher import Launcher
from .machine import Machine
from .run import parse_object


@dataclass(frozen=True)
class Forecast:
    seconds: float
    bytes_in: float
    optimal_bytes_in: float


class Forecaster:
    """Counts the short trace's launches, then starts a replay that skips as many. It needs only the CPU."""

    def __init__(self, launcher: Launcher, folder: Path, job: str, budget: int, machine: Machine) -> None:
        def replay(length: str, *flags: str) -> Child:
            return launcher.vramp("replay", str(traces.path(folder, job, length)), *flags, "--json")

        self._timeout = launcher.timeout
        self._replay: Child | Failure
        link = ("--link", f"{machine.link_gb_s}GB/s", "--link-both", f"{machine.link_both_gb_s}GB/s")
        try:
            (launches,) = self._figures(replay("short"), "launches")
            self._replay = replay("long", "--skip", str(launches), "--vram", str(budget), *link)
        except Failure as failure:
            self._replay = failure

    def wait(self) -> Forecast:
        if isinstance(self._replay, Failure):
            raise self._replay
        totals = self._figures(self._replay, *(field.name for field in fields(Forecast)))
        return Forecast(*(total / traces.EXTRA_STEPS for total in totals))

    def _figures(self, replay: Child, *names: str) -> list[float]:
        try:
            figures = parse_object(replay.output(self._timeout), "vramp replay")
            return [figures[name] for name in names]
        except KeyError as error:
            raise Failure(f"vramp replay gave no {error}") from None
        finally:
            replay.stop()
