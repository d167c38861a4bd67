"""Maps as TIFF, NIfTI or NRRD files, with one module for each way of writing them."""
