"""Files, DataFrames and the synthetic population, turned into filtered and split lists."""
