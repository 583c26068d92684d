# build.yaml takes the same keys as build.toml.
general:
  name: rms-norm-hip
  edition: 6
  version: 1
  license: Apache-2.0
  backends: [rocm]

torch:
  src:
    - torch-ext/binding.cpp

kernel:
  rms_norm:
    language: cpp-rocm
    depends: []
    # Both have 64-lane wavefronts, which the reduction relies on.
    rocm-archs: [gfx90a, gfx942]
    src:
      - hip/rms_norm.hip
      - hip/rms_norm.h
