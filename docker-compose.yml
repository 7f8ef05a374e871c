# A Fuseline fleet on a three-node NATS cluster. docs/operations.md is its manual.
#
#   docker compose up -d --build
#   docker compose --profile monitoring up -d     # adds Prometheus and Grafana

x-build-args: &build-args
  GO_IMAGE: ${GO_IMAGE:-golang:1.26}
  NATS_IMAGE: ${NATS_IMAGE:-nats:2.15.3}

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-fuseline: &fuseline
  <<: *confined
  image: ${FUSELINE_IMAGE:-fuseline:local}
  pull_policy: never # or Compose asks a registry for it before it builds

x-role: &role
  <<: *fuseline
  restart: always
  stop_grace_period: 45s
  environment:
    NATS_URL: nats://nats1:4222,nats://nats2:4222,nats://nats3:4222
  volumes: ["${FUSELINE_CONFIG_DIR:-config}:/etc/fuseline:ro"]
  # Only the config has to be there first. A role waits for NATS by itself.
  depends_on: {init: {condition: service_completed_successfully}}

x-nats: &nats
  <<: *confined
  image: &nats-image ${FUSELINE_NATS_IMAGE:-fuseline-nats:local}
  pull_policy: never
  restart: always
  depends_on: {accounts: {condition: service_completed_successfully}}

# Two builds of one tag would race. So init builds Fuseline's image and accounts
# builds the nodes', and every other user of an image waits for its builder.
services:
  # Writes a config with fresh secrets, unless there is one. It names the
  # simulator as its providers until you put real ones in.
  init:
    <<: *fuseline
    build: {context: ., target: fuseline, args: *build-args}
    command: init --if-missing --replicas=3 --sim-url=http://sim:8090
    volumes: ["${FUSELINE_CONFIG_DIR:-config}:/etc/fuseline"]
    network_mode: none
    healthcheck: {disable: true}

  accounts:
    <<: *confined
    image: *nats-image
    pull_policy: never
    build: {context: ., target: nats, args: *build-args}
    entrypoint: /usr/local/bin/fuseline nats-config --config=/etc/fuseline/fuseline.yaml --out=/etc/nats/accounts/accounts.conf
    volumes: ["${FUSELINE_CONFIG_DIR:-config}:/etc/fuseline:ro", "accounts:/etc/nats/accounts"]
    network_mode: none
    healthcheck: {disable: true}
    depends_on: {init: {condition: service_completed_successfully}}

  # Routes listen only on a network that holds nothing but the three nodes.
  nats1:
    <<: *nats
    command: --config=/etc/nats/nats.conf --store_dir=/data --http_port=8222 --name=nats1
      --cluster=nats://route1:6222 --routes=nats://route2:6222,nats://route3:6222
    volumes: ["nats1:/data", "accounts:/etc/nats/accounts:ro"]
    networks: {default: {}, routes: {aliases: [route1]}}
    ports: ["127.0.0.1:${NATS1_PORT-4222}:4222"]
  nats2:
    <<: *nats
    command: --config=/etc/nats/nats.conf --store_dir=/data --http_port=8222 --name=nats2
      --cluster=nats://route2:6222 --routes=nats://route1:6222,nats://route3:6222
    volumes: ["nats2:/data", "accounts:/etc/nats/accounts:ro"]
    networks: {default: {}, routes: {aliases: [route2]}}
    ports: ["127.0.0.1:${NATS2_PORT-4223}:4222"]
  nats3:
    <<: *nats
    command: --config=/etc/nats/nats.conf --store_dir=/data --http_port=8222 --name=nats3
      --cluster=nats://route3:6222 --routes=nats://route1:6222,nats://route2:6222
    volumes: ["nats3:/data", "accounts:/etc/nats/accounts:ro"]
    networks: {default: {}, routes: {aliases: [route3]}}
    ports: ["127.0.0.1:${NATS3_PORT-4224}:4222"]

  ingest1:
    <<: *role
    entrypoint: ingest --listen=:8080 --admin-listen=:8081
    ports: ["127.0.0.1:${INGEST1_PORT-8080}:8080", "127.0.0.1:${ADMIN_PORT-8081}:8081"]
  ingest2:
    <<: *role
    entrypoint: ingest --listen=:8080 --admin-listen=:8081
    ports: ["127.0.0.1:${INGEST2_PORT-8082}:8080"]

  # These serve P0 as well, so that it outlives the loss of its own fuser.
  fuser1:
    <<: *role
    entrypoint: fuser --admin-listen=:8081
  fuser2:
    <<: *role
    entrypoint: fuser --admin-listen=:8081
  fuser-p0:
    <<: *role
    entrypoint: fuser --lanes=p0 --admin-listen=:8081
    cpu_shares: 4096 # four times the others', when the host is busy

  auditor:
    <<: *role
    entrypoint: auditor --data-dir=/data --admin-listen=:8081
    volumes: ["${FUSELINE_CONFIG_DIR:-config}:/etc/fuseline:ro", "audit:/data"]
    ports: ["127.0.0.1:${AUDITOR_PORT-8083}:8081"]

  # Each keeps a whole copy of the history, and either can answer for both.
  archivist1:
    <<: *role
    entrypoint: archivist --data-dir=/data --admin-listen=:8081
    volumes: ["${FUSELINE_CONFIG_DIR:-config}:/etc/fuseline:ro", "history1:/data"]
    ports: ["127.0.0.1:${ARCHIVIST1_PORT-8084}:8081"]
  archivist2:
    <<: *role
    entrypoint: archivist --data-dir=/data --admin-listen=:8081
    volumes: ["${FUSELINE_CONFIG_DIR:-config}:/etc/fuseline:ro", "history2:/data"]
    ports: ["127.0.0.1:${ARCHIVIST2_PORT-8085}:8081"]

  sim:
    <<: *fuseline
    restart: always
    command: sim --listen=:8090
    healthcheck: {test: [CMD, /usr/local/bin/fuseline, probe, "http://127.0.0.1:8090/sim/providers"]}
    ports: ["127.0.0.1:${SIM_PORT-8090}:8090"]
    depends_on: {init: {condition: service_completed_successfully}}

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: always
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck: {test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]}
    ports: ["127.0.0.1:${PROMETHEUS_PORT-9090}:9090"]

  # Read-only, with no accounts, so there is no default password.
  grafana:
    <<: *confined
    profiles: [monitoring]
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    restart: always
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/fuseline.json
    volumes: ["./deploy/grafana:/etc/grafana/provisioning:ro", "grafana:/var/lib/grafana"]
    tmpfs: [/tmp]
    healthcheck: {test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]}
    ports: ["127.0.0.1:${GRAFANA_PORT-3000}:3000"]

networks:
  routes: {internal: true}

volumes: {config: {}, accounts: {}, nats1: {}, nats2: {}, nats3: {}, audit: {}, history1: {}, history2: {}, prometheus: {}, grafana: {}}
