"""Recordings of executions, as MCAP files beside the audit log. docs/audit.md gives the format.

Nothing is imported here, so that a process loads `mcap` only if it reads or writes a recording.
"""
