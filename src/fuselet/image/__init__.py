"""The one image type, with its operations; windows; and filters on maps."""
