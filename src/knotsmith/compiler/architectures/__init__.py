"""One file per architecture. Each turns a corridor into cores; `compiler.search` lists them."""
