# The default target is Fuseline. `--target nats` is the NATS node of docker-compose.yml.
# STOPSIGNAL is stated because Docker otherwise takes a reload's SIGHUP for a stop.
ARG GO_IMAGE=golang:1.26
ARG NATS_IMAGE=nats:2.15.3

FROM ${GO_IMAGE} AS build
# WORKDIR makes the empty folder that volumes take their owner from.
WORKDIR /empty
WORKDIR /src
COPY go.mod go.sum ./
RUN ["go", "mod", "download"]
COPY . .
ENV CGO_ENABLED=0
RUN ["go", "build", "-ldflags=-s -w", "-o", "/out/", "./cmd/..."]

FROM ${NATS_IMAGE} AS nats
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /etc/nats/accounts
# It writes the accounts, and the image has nothing else that could run a health check.
COPY --from=build /out/fuseline /usr/local/bin/
COPY deploy/nats.conf /etc/nats/nats.conf
USER 65532:65532
STOPSIGNAL SIGTERM
HEALTHCHECK --interval=5s --timeout=4s --start-period=60s CMD ["/usr/local/bin/fuseline", "probe", "http://127.0.0.1:8222/healthz"]
CMD ["--config=/etc/nats/nats.conf", "--store_dir=/data", "--http_port=8222"]

FROM scratch AS fuseline
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /etc/fuseline
COPY --from=build --chown=65532:65532 /empty /etc/nats/accounts
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
STOPSIGNAL SIGTERM
# Every command looks for fuseline.yaml here.
WORKDIR /etc/fuseline
EXPOSE 8080 8081 4222
HEALTHCHECK --interval=5s --timeout=4s --start-period=60s CMD ["/usr/local/bin/fuseline", "probe", "http://127.0.0.1:8081/readyz"]
ENTRYPOINT ["/usr/local/bin/fuseline"]
CMD ["serve", "--data-dir=/data", "--listen=:8080", "--admin-listen=:8081", "--nats-listen=:4222"]
