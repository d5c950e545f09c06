"""Which frame of a focus stack is sharp where."""
