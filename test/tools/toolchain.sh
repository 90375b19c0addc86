# Not for tests.
# The race detector needs a C compiler.
debian gcc gcc libc6-dev
debian make make
debian git git ca-certificates
