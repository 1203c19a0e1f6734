"""Iterators over batches of examples."""

from .arrays import NDArrayIter
from .base import DataBatch, DataDesc, DataIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter"]
