"""Edge lists, neighbour files, maps and other libraries' graphs."""
