# Step 1: learn from past payments, whose outcomes are known. See docs/late-labels.md.
source: {type: file, path: data/history.csv}
id: payment_id
time: time
label: {column: outcome, positive: fraud}
features:
  columns: {amount: number, account_days: number, new_device: flag}
learners:
  - {type: stump_boost, window: 20000, refit_every: 5000}
  - {type: winnow}
champion: {metric: f1, window: 20000}
metrics: {every: 20000, window: 20000}
state: {path: state/history}
