"""What attacks are built from. None of these is an attack with a name."""
