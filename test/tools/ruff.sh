# Not for tests.
conda ruff ruff=0.16.9
