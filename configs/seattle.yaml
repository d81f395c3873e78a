# The ten games of James McCaffrey's MSDN Magazine article on adaptive boosting. The rules are
# fitted once all ten are in. The last row has no result, so it is only predicted.
source: {type: file, path: seattle.csv}
label: {column: Result, positive: Win}
learners:
  - {type: stump_boost, variant: classic, window: 10, refit_every: 10}
sinks:
  predictions: {type: file, path: "-", explain: 3}
