"""Sparse gradients, how they are packed, and what a receiver can do with them."""
