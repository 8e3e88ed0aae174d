"""The housekeeper for DeepSeek Harness."""

__version__ = "0.3.0"
