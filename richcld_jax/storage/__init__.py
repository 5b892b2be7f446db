"""What a run keeps on disk: its folder, checkpoints and metric logs, and the migrations of older formats."""
