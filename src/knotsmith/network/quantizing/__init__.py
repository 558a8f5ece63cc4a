"""From a float network to an integer one.

| file | its job |
|---|---|
| `flow` | runs the float network forward and backward, in time that is linear in its weights |
| `reach` | how far each sum can go while every input stays within its range |
| `survey` | puts those together: each value's range, and how much its errors matter to the outputs |
| `ranges` | what is left of each range without flat ends, and within a limit on the bits |
| `codings`, `formats`, `units` | a format for each value and a unit for each curve, at a price of error against area |
| `weights` | integer weights of few signed digits, at the same price |
| `quantize` | the integer network with those |
| `closeness`, `search` | whether it is close enough, and the search for a price at which it is |
"""
