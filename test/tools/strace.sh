debian strace strace
