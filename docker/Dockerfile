# From the repository's root:
#   docker buildx build -f docker/Dockerfile --build-arg VERSION=1.2.3 -t s3-loader:1.2.3 .
# Add --target debug for the same binary beside a BusyBox shell.

ARG VERSION=0.1.0-dev

# Go cross-compiles, so building for another architecture needs no emulation.
FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION=$VERSION

FROM gcr.io/distroless/static-debian13:debug-nonroot AS debug
ARG VERSION REVISION SOURCE
LABEL org.opencontainers.image.title="s3-loader" \
      org.opencontainers.image.description="Loads a Kinesis stream into S3" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$REVISION" \
      org.opencontainers.image.source="$SOURCE"
COPY --from=build /src/bin/s3-loader /usr/local/bin/s3-loader
USER 65532:65532
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=15s CMD ["/usr/local/bin/s3-loader", "health", "--live"]
ENTRYPOINT ["/usr/local/bin/s3-loader"]

# The last stage is the default. Its base supplies the CA certificates.
FROM gcr.io/distroless/static-debian13:nonroot AS release
ARG VERSION REVISION SOURCE
LABEL org.opencontainers.image.title="s3-loader" \
      org.opencontainers.image.description="Loads a Kinesis stream into S3" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$REVISION" \
      org.opencontainers.image.source="$SOURCE"
COPY --from=build /src/bin/s3-loader /usr/local/bin/s3-loader
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8000
# Swarm replaces an unhealthy container, and a restart cannot mend an outage: hence --live.
HEALTHCHECK --interval=30s --timeout=10s --start-period=15s CMD ["/usr/local/bin/s3-loader", "health", "--live"]
ENTRYPOINT ["/usr/local/bin/s3-loader"]
