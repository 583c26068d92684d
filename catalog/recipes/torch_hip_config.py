"""Turns hipSPARSELt off in a derived SDK, where hipify has renamed cuSPARSELt's switch to it."""

from pathlib import Path


def main() -> None:
    configuration = Path("include/ATen/hip/HIPConfig.h")
    text = configuration.read_text()
    configuration.write_text(
        text.replace("AT_HIPSPARSELT_ENABLED() 1", "AT_CUSPARSELT_ENABLED() 0")
    )


if __name__ == "__main__":
    main()
