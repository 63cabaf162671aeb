"""Measuring a judge on labelled replies, and keeping the result for reports to cite."""
