"""The path of a call. `steps` has the steps in order, and each of the other modules is one step or one value."""
