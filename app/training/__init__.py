"""From stored readings and labels to a published model. Use `trainer` in a service, and `fitting`
for one fit in this process.
"""
