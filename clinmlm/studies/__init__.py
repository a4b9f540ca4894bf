"""Experiments above the stages: running them, statistics, analyses, the audit and the report."""
