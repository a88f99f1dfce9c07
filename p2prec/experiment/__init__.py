"""The driver: it plans a run, steps its parties through the rounds, and measures them."""
