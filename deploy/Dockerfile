# From the repository's root:  docker build -f deploy/Dockerfile -t spout .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags="-s -w" -o /spout ./cmd/spout

# It has CA certificates and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /spout /usr/local/bin/spout
COPY LICENSE /usr/share/doc/spout/LICENSE
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/spout"]
CMD ["--help"]
