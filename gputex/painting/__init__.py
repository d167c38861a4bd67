"""The napari plug-in in which people paint strokes, and see the labels at once. It needs the extra ``paint``."""
