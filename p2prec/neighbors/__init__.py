"""Signatures, and the choice of neighbours from them."""
