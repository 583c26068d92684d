"""Lays NVIDIA's CUDA wheels out like an installed toolkit."""

from pathlib import Path


def main() -> None:
    Path("lib/libcudart.so").symlink_to(min(Path("lib").glob("libcudart.so.*")).name)
    Path("lib64").symlink_to("lib")
    target = Path("targets/x86_64-linux")
    target.mkdir(parents=True)
    for folder in ("include", "lib"):
        (target / folder).symlink_to(f"../../{folder}")


if __name__ == "__main__":
    main()
