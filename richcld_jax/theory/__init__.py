"""The paper's claims on small problems, with exact solvers."""
