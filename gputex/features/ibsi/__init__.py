"""The 95 texture features of the Image Biomarker Standardisation Initiative."""
