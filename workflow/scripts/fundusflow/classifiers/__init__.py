"""Classifiers on feature vectors.

A fitted classifier is a dictionary of arrays. It is therefore stored without pickle, and the
workflow and `fundusflow predict` apply it through the same code. The package `kinds` has one module
for each classifier, and `spec` describes what such a module provides.
"""
