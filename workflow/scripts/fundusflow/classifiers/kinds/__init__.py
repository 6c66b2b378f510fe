"""One module for each kind of classifier. To add a classifier, add a module that defines `SPEC`.

The module's name is the name in a config, and the kind stored in a model directory, so it must not
change. A config cannot name a module that starts with an underscore. Import slow libraries inside
functions, because planning a run imports these modules.
"""
