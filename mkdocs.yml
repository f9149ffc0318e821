site_name: rowcodec
theme:
  name: mkdocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - Guide:
      - types.md
      - arrow.md
      - views.md
      - evolution.md
      - files.md
      - cli.md
      - ecosystem.md
      - fory.md
  - Choosing:
      - benchmarks.md
      - alternatives.md
      - safety.md
  - Reference:
      - api.md
      - format.md
      - fingerprint.md
      - file-format.md
  - Internals:
      - architecture.md
      - contributing.md
