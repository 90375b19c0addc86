# Not for tests.
debian protoc protobuf-compiler libprotobuf-dev
