// Stands in for the umbrella in device passes: Torch's types, without its neural-network library.
#pragma once

#include <torch/cuda.h>
#include <torch/types.h>
#include <torch/version.h>
