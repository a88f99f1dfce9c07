"""The second form, over a block of peers, of the item store, the inbox and the model's gradient."""
