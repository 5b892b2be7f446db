"""The same work in other libraries, written to win."""
