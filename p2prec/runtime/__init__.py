"""Actors, their placement, and their faults. The only package that imports Ray."""
