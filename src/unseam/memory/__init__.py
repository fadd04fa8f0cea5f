"""Packing buffers whose lifetimes are known into one arena. No graphs here, only intervals."""

from unseam.memory.blocks import Block, Packing
from unseam.memory.packer import pack
from unseam.memory.validator import validate

__all__ = ["Block", "Packing", "pack", "validate"]
