"""DICOM files. pydicom parses them, and imagecodecs decodes their compressed pixels."""
