# scripts/build_site builds this. A broken link or anchor, or a page that `nav` lacks, fails it.
site_name: execsvc
strict: true
use_directory_urls: false # So that the site can be opened from the disk.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks:
  - scripts/site/python_api.py
  - scripts/site/repository_links.py
theme:
  name: readthedocs
  highlightjs: false # It would come from another host.
  navigation_depth: 3
extra_css: [site.css]
markdown_extensions:
  - codehilite: { noclasses: true, guess_lang: false }
  - toc: { permalink: true, toc_depth: 3 }

nav:
  - Contents: README.md
  - getting-started.md
  - Guides:
      - guides/queues.md
      - guides/pipes.md
      - guides/streams.md
      - guides/training.md
      - guides/devices.md
      - guides/files.md
      - guides/serving.md
      - guides/cluster.md
      - guides/clients.md
  - Moving to execsvc:
      - moving/multiprocessing.md
      - moving/zeromq.md
      - moving/triton.md
  - What to expect:
      - guarantees.md
      - performance.md
      - testing.md
  - Operations:
      - operations/running.md
      - operations/monitoring.md
      - operations/security.md
      - operations/limits.md
  - Reference:
      - reference/python-api.md
      - reference/command-line.md
      - reference/items.md
      - reference/arrays.md
      - reference/ops.md
      - reference/backends.md
      - reference/optimizers.md
      - reference/plugins.md
      - reference/models.md
      - reference/http-and-grpc.md
      - reference/protocol.md
  - Inside:
      - architecture.md
      - Contributing: repository/CONTRIBUTING.md
