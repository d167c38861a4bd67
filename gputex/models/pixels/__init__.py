"""Segmenting pixel by pixel, with filters at many scales and a small perceptron."""
