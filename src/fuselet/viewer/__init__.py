"""A napari plugin that shows a `fuselet.files.Session` and paints in it. It holds no fusion logic."""
