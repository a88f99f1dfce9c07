"""A laboratory for poisoning attacks and defenses in decentralized recommenders."""
