"""From images and what is painted on them to label files, areas and scores."""
