# A rehearsal on one machine: Kafka, two workers and simulated plants. Nothing is published beyond loopback.
#   docker compose -f deploy/compose.yaml up --build
#   driftwarden tail --brokers 127.0.0.1:9092
name: driftwarden

x-driftwarden: &driftwarden
  image: driftwarden:0.1.0
  build: {context: .., dockerfile: deploy/Dockerfile}
  depends_on:
    kafka: {condition: service_healthy}
  read_only: true
  tmpfs: [/tmp]
  volumes: ["kernels:/var/cache/driftwarden"]
  cap_drop: [ALL]

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]
      interval: 10s
      timeout: 20s
      retries: 12

  worker:
    <<: *driftwarden
    command: [worker, --brokers, "kafka:19092"]
    restart: unless-stopped
    stop_grace_period: 2m
    deploy: {replicas: 2}

  simulator:
    <<: *driftwarden
    command: [simulate, tep, --assets, "4", --rate, "40", --truth, /tmp/truth.jsonl, --brokers, "kafka:19092"]

volumes:
  kafka:
  kernels:
