"""Arrays, sorting, buffers, threads and the compiler's decorator. Nothing here knows of radios."""
