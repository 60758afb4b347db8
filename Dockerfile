# The gateway, as a user with no privileges. This file has not been built or run.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -tags timetzdata -ldflags='-s -w' -o /toolgate ./cmd/toolgate \
	&& mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /toolgate /usr/local/bin/toolgate
# For a SQLite store: mount a volume here, and set TOOLGATE_STORE=/data/store.db.
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
ENV PATH=/usr/local/bin
WORKDIR /config
EXPOSE 8787
ENTRYPOINT ["toolgate"]
CMD ["serve", "--listen", ":8787"]
