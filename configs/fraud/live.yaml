# Step 2: go live with `--from-state state/history`. Only fraud is ever reported, as a chargeback.
source:
  type: kafka
  brokers: &brokers ${BROKERS:-localhost:9092}
  topic: payments
  group: fraud
id: payment_id
time: time
label:
  column: outcome
  positive: fraud
  join:
    source: {type: kafka, brokers: *brokers, topic: chargebacks}
    id: payment
    value: fraud        # what a chargeback means
    otherwise: ok       # what two days of silence mean
    wait: 2d
transforms:
  - {type: window, key: card, of: amount, over: [1d, 14d], stats: [count, mean]}
  - {type: window, key: merchant, of: label, over: 7d, stats: rate}
  - {type: derive, columns: {ratio: amount / card_amount_mean_14d}}
features:
  columns: {amount: number, card: ignore, merchant: ignore}
metrics: {every: 20000, window: 20000}
sinks:
  predictions: {type: kafka, brokers: *brokers, topic: payment-scores, explain: 3, include: [ratio]}
state: {path: state/live}
