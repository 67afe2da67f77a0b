"""Times every door of toolveil, beside Presidio where that does the same job. See docs/performance.md."""
