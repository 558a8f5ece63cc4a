"""Tables in, trained networks out. Opening a saved run and predicting with it need no torch."""
