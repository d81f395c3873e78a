# Spots phishing sites in a data set that ships inside river. `make demo` runs this.
source: {type: dataset, name: phishing}
label: {column: label, positive: true}
learners:
  - {type: winnow}
  - {type: stump_boost}
sinks:
  predictions: {type: file, path: ../out/predictions.jsonl, explain: 3}
  metrics: {type: file, path: ../out/metrics.jsonl}
metrics: {every: 250, window: 250}
