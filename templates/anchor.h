// nvcc names a file's module after its first external definition, and without one after a process
// id and the file's time. This definition comes first, so that every pass finds the same fixed
// name.
extern "C" {
__attribute__((visibility("hidden"))) char KBUILD_UNIT = 0;
}
