"""From the tracker back to the tracker: events become turns, and turns become replies and pull requests."""

from harnessd.conductor.trackers.supervisor import Trackers, prepare

__all__ = ["Trackers", "prepare"]
