# Not for tests.
# For a machine without Go. It fetches the exact version in go.mod by itself.
conda go go-nocgo=1.26
