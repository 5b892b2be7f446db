"""`python -m richcld_jax` is the `richcld` command."""

from richcld_jax.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
