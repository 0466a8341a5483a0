"""The safety kernel: whether the arm may move, and when it must stop. docs/promises.md gives a reading order."""
