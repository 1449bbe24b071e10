# A whole plant on one computer. Set BRINELL_TOKEN and GRAFANA_PASSWORD, and then:
#   docker compose -f deploy/compose/compose.yml up
name: brinell

x-brinell: &brinell
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 1m

x-plant: &plant ./plant.toml:/data/plant.toml:ro

services:
  kafka:
    image: apache/kafka:3.9.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]

  simulator:
    <<: *brinell
    command: [simulate, plant.toml]
    volumes: [simulator:/data, *plant]

  gateway:
    <<: *brinell
    command: [gateway, plant.toml, --host, 0.0.0.0]
    volumes: [gateway:/data, *plant]
    depends_on: [kafka, simulator]

  monitor:
    <<: *brinell
    command: [run, plant.toml, --host, 0.0.0.0]
    environment:
      BRINELL_TOKEN: ${BRINELL_TOKEN:?set it to a secret of 16 characters or more}
    volumes: [monitor:/data, *plant]
    ports: ["127.0.0.1:9810:9810"]
    depends_on: [kafka]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9810/healthz')"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets: [token]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/brinell/rules.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    volumes:
      - alertmanager:/alertmanager
      - ../alertmanager/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to the password for Grafana's admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/plant.json
    volumes:
      - grafana:/var/lib/grafana
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

secrets:
  token:
    environment: BRINELL_TOKEN

volumes:
  kafka:
  simulator:
  gateway:
  monitor:
  prometheus:
  alertmanager:
  grafana:
