"""Faust, made to lose nothing. Only this folder imports Faust and aiokafka, or uses their private names.

Stock Faust makes an event of each message, commits offsets by itself, and drops what is in its queues
during a rebalance. Here an event is a whole fetch, Faust commits nothing, and each fetch says from which
offset it wants each partition, so whatever was dropped on the way is simply fetched again.
"""

import os

# Read on import, and Kubernetes sets FAUST_WEB_PORT=tcp://... if there is a service called "faust-web".
_THEIRS = ("FAUST_", "F_", "AIOKAFKA_", "NO_CYTHON", "DEVLOG", "TYPEXPR_DEBUG")
_hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(_THEIRS)}
try:
    from driftwarden.agents.driver.app import App
    from driftwarden.agents.driver.consumer import Reader
    from driftwarden.agents.driver.member import explained
finally:
    os.environ.update(_hidden)

__all__ = ["App", "Reader", "explained"]
