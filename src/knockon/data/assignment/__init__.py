"""How the actions were assigned. `found` puts together what the other files each find."""
