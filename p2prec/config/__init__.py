"""Settings: their schema, their defaults, and the methods that they name."""
