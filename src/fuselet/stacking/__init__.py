"""Focus stacks, streamed: each frame is read once to be measured, and once more to give its pixels."""
