"""`demo --recorded`: the whole loop on a small shop agent, with a capable model's replies served from a recording."""
