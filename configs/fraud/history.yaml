# Step 1: learn from past payments, whose outcomes are known. See docs/history.md.
source: {type: file, path: data/history.csv}
id: payment_id
time: time
label: {column: outcome, positive: fraud, delay: 2d}
transforms:
  - {type: window, key: card, of: amount, over: [1d, 14d], stats: [count, mean]}
  - {type: window, key: merchant, of: label, over: 7d, stats: rate}
  - {type: derive, columns: {ratio: amount / card_amount_mean_14d}}
features:
  columns: {amount: number, card: ignore, merchant: ignore}
metrics: {every: 20000, window: 20000}
state: {path: state/history}
