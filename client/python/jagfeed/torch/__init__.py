"""Feeds PyTorch: a plain loop, DDP, Lightning or Accelerate."""

from jagfeed.torch._batch import Batch
from jagfeed.torch._loader import DataLoader

__all__ = ["Batch", "DataLoader"]
