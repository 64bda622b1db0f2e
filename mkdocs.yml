site_name: fairhold
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Use:
      - tutorial.md
      - command-line.md
      - data.md
      - estimator.md
      - models.md
      - outputs.md
      - audit.md
  - Deploy:
      - deployment.md
      - privacy.md
      - flower-strategy.md
  - Research:
      - stratified.md
      - results.md
      - methods.md
      - aggregators.md
      - attacks.md
      - sweeps.md
      - paper.md
  - Reference:
      - glossary.md
      - speed.md
      - comparison.md
      - architecture.md
      - api.md
