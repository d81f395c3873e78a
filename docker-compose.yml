# Kafka, a replayed stream, and streamlearn learning from it: `docker compose up`.
# The dashboard is at http://localhost:8080. Log in with any name and the password `demo`.
# In its place, `docker compose up replay standby` runs two copies that elect one, and
# `docker compose up replay shared` three workers with one model. Those are at ports 8081 to 8085.
services:
  kafka:
    image: apache/kafka:4.2.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 10s
      timeout: 20s
      retries: 12

  topics:
    image: apache/kafka:4.2.2
    depends_on:
      kafka: {condition: service_healthy}
    entrypoint: [sh, -ec]
    command:
      - >
        for topic in sites predictions rejected; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic $$topic --partitions 3; done

  replay:
    build: .
    depends_on:
      topics: {condition: service_completed_successfully}
    entrypoint: [sh, -ec]
    command:
      - >
        streamlearn replay "$$(python -c 'from river import datasets; print(datasets.Phishing().path)')"
        --to sites --brokers kafka:19092 --rate 10

  streamlearn: &streamlearn
    build: .
    depends_on:
      topics: {condition: service_completed_successfully}
    command: [run, /configs/kafka.yaml]
    environment:
      BROKERS: kafka:19092
      STATE: /state
      HTTP_HOST: 0.0.0.0
      HTTP_TOKEN: ${HTTP_TOKEN:-demo}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["state:/state"]
    restart: unless-stopped

  standby:
    <<: *streamlearn
    profiles: [standby]
    command: [run, /configs/kafka.yaml, --set, standby=true, --set, source.group=standby, --set, state.path=/state/standby]
    ports: ["127.0.0.1:8081-8082:8080"]
    deploy: {replicas: 2}

  shared:
    <<: *streamlearn
    profiles: [shared]
    command: [run, /configs/kafka.yaml, --set, scale=shared, --set, source.group=shared, --set, state.path=/state/shared]
    ports: ["127.0.0.1:8083-8085:8080"]
    deploy: {replicas: 3}

volumes:
  kafka:
  state:
