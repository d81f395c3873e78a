"""Records and strings held as arrays, so that kernels can work on a whole chunk."""
