"""Break-glass access to originals, their erasure, and the keys that they are sealed to."""
