"""The table of requests, and a handler for each. docs/architecture.md tells how to add one."""
