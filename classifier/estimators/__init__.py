"""The papers' learners that scikit-learn and river lack. A model file may hold these classes.

It names each by its module and keeps its attributes, so neither may be renamed. An attribute
holds arrays, plain values or another of these classes, and never a library's fitted object.
"""
