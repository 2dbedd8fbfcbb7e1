"""What does an endpoint support?"""

from modelvouch.config.capabilities import Capabilities
from modelvouch.probe.running import ProbeResult, probe

__all__ = ["Capabilities", "ProbeResult", "probe"]
