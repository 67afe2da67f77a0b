"""The review queue. `holding` is the caller's side of it, and `desk` the reviewer's."""
