from dataclasses import dataclass

from fuselet.rules import Rule, shares, window_mean


@dataclass(frozen=True)
class Energy(Rule):
    """Weigh each source by a power of its local energy."""

    power: float = 2.0  # real-valued fields can be tuned
    reach = 2  # the window's radius; stating it lets tiles run on threads

    def weigh(self, level):
        energy = window_mean(level.magnitudes**2, 5)  # (sources, 6, h, w)
        return shares(shares(energy) ** self.power)
