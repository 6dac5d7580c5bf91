"""One step of the world: each unit's outcome and next state."""
