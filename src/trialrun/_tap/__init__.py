"""Interception, and the stages a call passes: mock, cassette or network, then cost."""
