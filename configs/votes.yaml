# Classic Winnow on the Congressional Voting Records of the UCI Machine Learning Repository,
# as published. Put house-votes-84.data beside this file, or name it in $VOTES_DATA.
source:
  type: file
  path: ${VOTES_DATA:-house-votes-84.data}
  columns:
    - party
    - handicapped-infants
    - water-project-cost-sharing
    - adoption-of-the-budget-resolution
    - physician-fee-freeze
    - el-salvador-aid
    - religious-groups-in-schools
    - anti-satellite-test-ban
    - aid-to-nicaraguan-contras
    - mx-missile
    - immigration
    - synfuels-corporation-cutback
    - education-spending
    - superfund-right-to-sue
    - crime
    - duty-free-exports
    - export-administration-act-south-africa
label: {column: party, positive: republican, classes: [democrat, republican]}
features:
  default: flag
  missing: ["?"]  # like a no, this activates nothing
learners:
  - {type: winnow, variant: classic, n_features: 16}
