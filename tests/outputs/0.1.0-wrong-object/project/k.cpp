#include "k.h"
struct Block { char a; int b; };
extern "C" int answer() { return sizeof(Block); }
// Edit 1.
// Edit 2.
// Edit 3.
