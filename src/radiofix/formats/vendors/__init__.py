"""The files and messages of other programs and of public data sets."""
