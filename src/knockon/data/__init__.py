"""The immutable Log and what it is made of. Nothing here opens a file."""
