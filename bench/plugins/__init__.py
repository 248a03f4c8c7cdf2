"""What a model, a data set or a label regime implements."""
