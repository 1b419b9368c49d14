"""What a pair shows before it is matched: its range of disparities, and what is wrong with it."""
