"""Export a study for a reviewer, without patient ids, file names or photographs.

Everything is excluded unless a list in this package names it, so a new file, column or section
of the report stays private until someone adds it there.
"""
