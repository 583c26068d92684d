#ifdef WITH_FFT
#include <hipfft/hipfft.h>
#endif
#ifdef WITH_NVTX
#include <nvtx3/nvtx3.hpp>
#endif
