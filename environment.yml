# The current releases of everything that jagfeed needs to build. See docs/install.md.
name: jagfeed
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cli11
  - cmake
  - gcc
  - gmock
  - gtest
  - gxx
  - libabseil
  - libgrpc>=1.83
  - libprotobuf
  - ninja
  - openssl
  - pip
  - prometheus-cpp
  - python=3.13  # The pinned Python packages have wheels for it.
  - spdlog
  - xxhash
  - zlib
