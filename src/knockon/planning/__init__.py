"""How much more data a question needs."""
