# Not for tests.
conda golangci-lint golangci-lint=2.12.2
