"""The behaviour policy: one family of distributions, whose parameters are linear in a basis or come from a
network."""
