# Topic to topic, exactly once. docker-compose.yml runs this on a replayed stream.
source:
  type: kafka
  brokers: &brokers ${BROKERS:-localhost:9092}
  topic: sites
  group: phishing
label: {column: is_phishing, positive: 1}
learners:
  - {type: winnow}
  - {type: stump_boost}
sinks:
  predictions: {type: kafka, brokers: *brokers, topic: predictions}
  dead_letters: {type: kafka, brokers: *brokers, topic: rejected}
state:
  path: ${STATE:-../state/phishing}
  every: 10s
http:
  host: ${HTTP_HOST:-127.0.0.1}
  port: ${HTTP_PORT:-8080}
  token: ${HTTP_TOKEN:-}
