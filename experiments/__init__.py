"""One folder for each figure or table: flag files, and a script that sweeps and plots."""
