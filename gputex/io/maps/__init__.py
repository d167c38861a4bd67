"""Maps as TIFF files, with one module for each way of writing them."""
