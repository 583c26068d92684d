"""Gives rocWMMA the standard headers that it includes in ROCm 6.4, which kernels rely on."""

from pathlib import Path


def main() -> None:
    header = Path("include/rocwmma/rocwmma.hpp")
    additions = "#ifndef __HIPCC_RTC__\n#include <algorithm>\n#include <functional>\n#endif\n"
    header.write_bytes(header.read_bytes() + additions.encode())


if __name__ == "__main__":
    main()
