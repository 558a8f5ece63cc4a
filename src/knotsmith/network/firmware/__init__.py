"""An integer network as C for a small processor: its tables, its two source files, and its size in flash."""
