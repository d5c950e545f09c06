"""Give multispectral bands the detail of a sharper panchromatic one."""
