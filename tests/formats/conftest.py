# A frozen project, whose tests are run by test_frozen_demo.py in a copy.
collect_ignore = ["demo-1"]
