"""A symbol with its parameters and its optimizer, and the loops that train and evaluate it."""

from .base import BaseModule
from .bucketing import BucketingModule
from .module import Module

__all__ = ["BaseModule", "BucketingModule", "Module"]
