"""The policies that record datasets."""
