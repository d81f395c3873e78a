# Asks what another policy would have earned on the visits that offers.yaml has logged.
task: bandit
source: {type: file, path: out/outcomes.jsonl}
id: visit
bandit:
  actions: {field: offers}
  logged: {action: prediction, probability: probability}
  explore: 2
label: label
learners: [linear]
