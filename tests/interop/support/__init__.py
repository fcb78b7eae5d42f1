"""What the interop tests share: a wire-level client, a batch codec, and drivers for real clients."""
