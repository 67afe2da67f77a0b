"""Step 5: an LLM finds what is left, or referees the tagger's doubts. Nothing that it writes is dispatched."""
