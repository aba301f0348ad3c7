site_name: regsysid
site_description: Dynamic models from measured input–output records
use_directory_urls: false
exclude_docs: "*.py"

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: white }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: black }

nav:
  - Guide:
      - index.md
      - choosing.md
      - files.md
      - using.md
      - report.md
      - uncertainty.md
      - matlab.md
  - Examples: [examples/*.md]
  - Methods: [methods/*.md]
  - Benchmarks: [benchmarks/index.md, benchmarks/*.md]
  - Reference:
      - command.md
      - api.md
      - "*.md"

validation:
  anchors: warn

markdown_extensions:
  - pymdownx.arithmatex: { generic: true, smart_dollar: false }
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: { permalink: true, toc_depth: 3 }

hooks: [docs/hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            docstring_options: { warnings: false }
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
