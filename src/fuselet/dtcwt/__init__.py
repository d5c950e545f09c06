"""Kingsbury's dual-tree complex wavelet transform (DT-CWT)."""

from fuselet.dtcwt.transform import Pyramid, forward, inverse

__all__ = ["Pyramid", "forward", "inverse"]
