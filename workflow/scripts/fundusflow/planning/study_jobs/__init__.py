"""The jobs that run once for each study, and write under results/studies/STUDY/.

The planner imports every module of this package, and creates each `StudyJob` subclass for each
study. A new class therefore needs no registration.
"""
