"""Graphs for `langgraph dev`, and scripted agents that each carry one planted defect."""
