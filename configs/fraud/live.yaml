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
    withdraw: status == "won"   # a chargeback that the merchant has won
tables:
  merchants: {source: {type: file, path: data/merchants.csv}, key: merchant_id}
  denylist: {source: {type: file, path: data/denylist.csv}, key: card}  # replace it at any time
  logins: {source: {type: kafka, brokers: *brokers, topic: logins}, key: user, time: at}
transforms:
  - {type: lookup, table: merchants, key: merchant}
  - {type: lookup, table: denylist, key: card}
  - {type: window, table: logins, key: card, over: 1h, where: not success, name: failed}
  - {type: window, key: card, of: amount, over: [1d, 14d], stats: [count, mean]}
  - {type: window, key: card, of: amount, over: 30d, stats: [p95, decayed_mean, lag2], resolution: 1h}
  - {type: window, key: merchant, of: label, over: 7d, stats: rate}
  - {type: window, key: card, of: merchants_lat, over: 1, stats: [last, since_last], name: lat}
  - {type: window, key: card, of: merchants_lon, over: 1, stats: last, name: lon}
  - type: derive
    columns:
      ratio: amount / card_amount_mean_14d
      speed: distance(merchants_lat, merchants_lon, lat_last_1, lon_last_1) * 3600 / lat_since_last_1
features:
  columns: {amount: number, card: ignore, merchant: ignore, lat_last_1: ignore, lon_last_1: ignore}
decide:
  rules:
    - {name: denied, when: denylist_found, then: block, let_through: 0}
    - {name: likely, when: score > 0.8, then: block}
    - {name: costly, when: score * amount > 20, then: review}
  otherwise: allow
  hides_outcome: [block]
  let_through: 0.2
metrics: {every: 20000, window: 20000}
sinks:
  predictions: {type: kafka, brokers: *brokers, topic: payment-scores, explain: 3, include: [ratio]}
state: {path: state/live}
