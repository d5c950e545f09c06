"""What `fuselet.rules` offers from other layers: users choose methods just as they choose rules.

Nothing in fuselet imports this.
"""

from fuselet.fusion.catalogue import RULES
from fuselet.fusion.methods.context import Context
from fuselet.fusion.methods.exposure import Exposure
from fuselet.fusion.methods.focus.method import Focus
from fuselet.fusion.methods.joint import Joint
from fuselet.fusion.methods.medical import Medical
from fuselet.fusion.methods.thermal import Thermal
from fuselet.image.filters import window_mean

__all__ = ["RULES", "Context", "Exposure", "Focus", "Joint", "Medical", "Thermal", "window_mean"]
