"""IFBench's 58 constraints.

A rule decides as the benchmark's checker does, also where that is laxer or stricter than the
prompt's words. Mending one would make scores differ from published ones.
"""
