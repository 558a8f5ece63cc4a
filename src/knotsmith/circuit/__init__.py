"""The integer dataflow graph that architectures build and printers print."""
