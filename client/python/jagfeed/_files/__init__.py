"""Files in and out. pyarrow is slow to import, so this package is imported only on use.

A load runs through these in order: `paths` finds the files, and a reader from `formats` turns each
into Arrow tables. `cells` takes a column apart into values and sizes, `inference` finds the
field that holds them all, and `load` pushes them to a draft.
"""
