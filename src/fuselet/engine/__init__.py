"""Sources → luminance → pyramids → weights → weighted sum → picture.

No pyramid is ever held whole. A pass down the levels keeps the coarser low-pass images and what the method
measures; a pass back up rebuilds the subbands a tile at a time, weighs them and inverts.
"""
