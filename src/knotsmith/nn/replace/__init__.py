"""Finding the activations of a model (`sites`), and putting `splines` or compiled `units` in their places."""
