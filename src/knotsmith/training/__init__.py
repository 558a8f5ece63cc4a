"""Tables in, trained networks and studies out. Opening a saved run and predicting with it need no torch."""
