"""What the tests share: a reference codec, Hypothesis strategies and small helpers."""
