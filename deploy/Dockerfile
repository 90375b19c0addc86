# Build from the root of the repository:
#   docker build -f deploy/Dockerfile -t virga:local .
ARG GO_IMAGE=golang:1.26.8-alpine
ARG BASE_IMAGE=scratch

FROM ${GO_IMAGE} AS build
# An empty directory to copy, since the final image cannot run mkdir.
WORKDIR /empty
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X virga/internal/version.stamp=${VERSION}" -o /virga ./cmd/virga

FROM ${BASE_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /empty /var/lib/virga
COPY --from=build /virga /usr/bin/virga
USER 65532:65532
WORKDIR /var/lib/virga
ENV VIRGA_DATA_DIR=/var/lib/virga \
    VIRGA_LISTEN=0.0.0.0:9092 \
    VIRGA_CLUSTER_LISTEN=0.0.0.0:9093 \
    VIRGA_HTTP=0.0.0.0:9644
EXPOSE 9092 9093 9644
HEALTHCHECK --interval=5s --timeout=10s --start-period=2m CMD ["/usr/bin/virga", "health"]
ENTRYPOINT ["/usr/bin/virga"]
CMD ["serve"]
