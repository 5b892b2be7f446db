"""One reader for each dataset format. Each turns a file into a `Source`."""
