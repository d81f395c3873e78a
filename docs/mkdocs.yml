site_name: streamlearn
strict: true
# The pages link to the README, the configs and the contracts, so the site takes those in.
docs_dir: ..
exclude_docs: |
  /*
  !/README.md
  !/CHANGELOG.md
  !/docs/*.md
  !/docs/*.png
  !/configs/*.yaml
  !/configs/*/*.yaml
  !/streamlearn/**/*.py
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
nav:
  - README.md
  - Tutorial: docs/tutorial.md
  - Concepts:
      - docs/event-time.md
      - docs/late-labels.md
      - docs/leakage.md
      - docs/exactly-once.md
      - docs/champion.md
      - docs/tree-boost.md
      - docs/linear.md
      - docs/stump-boost.md
      - docs/winnow.md
  - Tasks:
      - docs/joins.md
      - docs/history.md
      - docs/tables.md
      - docs/decisions.md
      - docs/tasks.md
      - docs/bandits.md
      - docs/river.md
      - docs/kafka.md
      - docs/topics.md
      - docs/serving.md
      - docs/operations.md
      - docs/workers.md
      - docs/recovery.md
      - docs/upgrading.md
      - docs/python.md
      - docs/plugins.md
  - Reference:
      - docs/glossary.md
      - docs/config.md
      - docs/commands.md
      - docs/records.md
      - docs/windows.md
      - docs/expressions.md
      - docs/dashboard.md
      - docs/limits.md
      - docs/performance.md
      - CHANGELOG.md
  - The code:
      - docs/architecture.md
      - docs/contributing.md
