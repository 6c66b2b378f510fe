"""Turn a config into typed jobs, and name each job's outputs by what determines them.

The rules in workflow/rules/ declare the files. A job class gives its rule's settings, resources
and variable inputs.
"""
