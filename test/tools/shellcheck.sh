# Not for tests.
debian shellcheck shellcheck
