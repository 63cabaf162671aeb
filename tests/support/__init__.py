"""Scripted judges, agents and servers that the tests share."""
