// Stands in for the umbrella in device passes: streams and device properties.
#pragma once

#include <ATen/ATen.h>
#include <ATen/hip/HIPContextLight.h>
#include <c10/hip/HIPException.h>
#include <c10/hip/HIPStream.h>
#if __has_include(<ATen/hip/impl/HIPStreamMasqueradingAsCUDA.h>)
#include <ATen/hip/impl/HIPStreamMasqueradingAsCUDA.h>
#endif

#ifndef AT_CUDA_CHECK
#define AT_CUDA_CHECK(EXPR) C10_HIP_CHECK(EXPR)
#endif
