"""Tables and an offline page, for a run or a sweep."""
