"""How a learned policy acts. A change here changes what saved files do, and so needs a new format version."""
