"""Bring pictures into register. A warp is a 3×3 matrix from the fixed picture's (x, y) to the moving one's."""
