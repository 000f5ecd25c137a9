"""What `vramp doctor` finds: the card, its free memory and the speed of its link."""

from dataclasses import dataclass

from .child import Failure
from .launcher import Launcher
from .run import parse_object


@dataclass(frozen=True)
class Machine:
    card: str
    free_bytes: int
    link_gb_s: float
    """The slower of the two directions."""
    link_both_gb_s: float
    """Both ways at once, added up."""


def examine(launcher: Launcher) -> Machine:
    """Needs the GPU to itself."""
    findings = parse_object(launcher.vramp("doctor", "--json").output(launcher.timeout), "vramp doctor")
    try:
        card = findings["devices"][0]
        link = min(card["link"]["in_bytes_per_second"], card["link"]["out_bytes_per_second"])
        both = card["link"]["both_bytes_per_second"]
        return Machine(card["name"], card["free_bytes"], round(link / 1e9, 1), round(both / 1e9, 1))
    except (LookupError, TypeError):
        raise Failure("vramp doctor measured no link") from None
