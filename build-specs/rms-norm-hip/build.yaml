# build.yaml takes the same keys as build.toml.
general:
  name: rms-norm-hip
  edition: 5
  version: 1
  license: Apache-2.0
  backends: [rocm]

torch:
  src:
    - torch-ext/binding.cpp

kernel:
  rms_norm:
    backend: rocm
    depends: []
    # Both have 64-lane wavefronts, which the reduction relies on.
    rocm-archs: [gfx90a, gfx942]
    src:
      - hip/rms_norm.hip
      - hip/rms_norm.h
