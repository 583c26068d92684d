#include <extra.h>

extern "C" int answer() { return EXTRA; }
