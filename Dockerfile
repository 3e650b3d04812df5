FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /image/usr/bin/halfway ./cmd/halfway
RUN install -D -m 644 -t /image/etc/ssl/certs /etc/ssl/certs/ca-certificates.crt && \
    install -d -m 700 -o 65532 -g 65532 /image/data && \
    install -d -m 1777 /image/tmp

FROM scratch
COPY --from=build /image/ /
USER 65532:65532
ENV HOME=/data HALFWAY_DATA=/data PATH=/usr/bin
VOLUME /data
EXPOSE 7443/tcp 7443/udp 7444/udp
HEALTHCHECK --interval=5s --timeout=6s CMD ["halfway", "health", "--admin", "127.0.0.1:7080"]
ENTRYPOINT ["halfway"]
CMD ["serve"]
