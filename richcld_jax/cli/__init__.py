"""The `richcld` command: flags in, one library call, files out."""
