site_name: pcf_xdsl
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
use_directory_urls: false
strict: true
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/
  !examples/**/*.py
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - index.md
      - tutorial.md
      - glossary.md
  - Guides:
      - guides/iree.md
      - guides/models.md
      - guides/shaders.md
      - guides/compiler.md
      - guides/risc-v.md
  - Writing programs:
      - ops.md
      - scopes.md
      - scan.md
      - linalg.md
      - core-dialects.md
      - vectors.md
      - openmp.md
  - Running them:
      - running.md
      - native.md
      - gpu.md
      - spirv.md
      - spirv-binaries.md
      - vulkan.md
      - ptx.md
      - notebooks.md
      - command-line.md
  - Transforming them:
      - passes.md
      - tiling.md
      - fusion.md
      - bufferization.md
      - scf.md
      - lower-to-llvm.md
      - analysis.md
  - Reference:
      - reference/ops.md
      - reference/passes.md
      - reference/python.md
  - About:
      - differences.md
      - xdsl.md
      - performance.md
      - architecture.md
