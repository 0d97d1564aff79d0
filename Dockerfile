# docker build --build-arg VERSION=v1.2.3 -t dredge .                    the command
# docker build --build-arg VERSION=v1.2.3 -t dredge --target template .  a Dataflow Flex Template

ARG GO_IMAGE=docker.io/library/golang:1.26
ARG RUNTIME_IMAGE=gcr.io/distroless/static-debian12:nonroot
ARG LAUNCHER_IMAGE=gcr.io/dataflow-templates-base/go-template-launcher-base

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS source
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# With false, a mounted build cache of ordinary builds can be reused.
ARG TRIMPATH=true
ENV CGO_ENABLED=0 GOOS=linux GOFLAGS="-tags=disable_grpc_modules -trimpath=$TRIMPATH"

FROM source AS build
ARG TARGETARCH VERSION
RUN GOARCH=$TARGETARCH go build -ldflags "-s -w -X main.releaseVersion=$VERSION" -o /dredge ./cmd/dredge

# Dataflow launches a template on an amd64 machine, whichever one built the image.
FROM source AS build-template
ARG VERSION
RUN GOARCH=amd64 go build -ldflags "-s -w -X main.releaseVersion=$VERSION" -o /dredge ./cmd/dredge

# Google's launcher runs the binary with the template's parameters, and dredge stages itself as the worker.
FROM --platform=linux/amd64 $LAUNCHER_IMAGE AS template
COPY --from=build-template /dredge /template/dredge
ENV FLEX_TEMPLATE_GO_BINARY=/template/dredge
ENTRYPOINT ["/opt/google/dataflow/go_template_launcher"]

FROM $RUNTIME_IMAGE AS command
COPY --from=build /dredge /usr/local/bin/dredge
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/dredge"]
