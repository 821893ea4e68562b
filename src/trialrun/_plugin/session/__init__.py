"""The whole run: gathering results, also from xdist workers, and what happens at its end."""
