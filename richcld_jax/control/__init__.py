"""Planning and exploration on top of a decoder."""
