# Chooses an offer for each visit, and learns from the clicks. See docs/bandits.md.
task: bandit
source: {type: http}
id: visit
bandit:
  actions: {field: offers}        # each visit lists the offers that it may be shown
label:
  column: reward
  join: {wait: 500, otherwise: 0} # no click within 500 visits earns nothing. Or a time, as 1h.
transforms:
  - {type: window, key: action, of: label, over: 2000, stats: mean, name: clicks}
decide:
  rules:
    - {name: too_dear, when: 'segment == "student" and action.price > 80', then: exclude}
learners: [linear, tree_boost]
sinks:
  outcomes: {type: file, path: out/outcomes.jsonl}  # a log that `bandit.logged` reads
state: {path: state}
http: {port: "${HTTP_PORT:-8080}"}
