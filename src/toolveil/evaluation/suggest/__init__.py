"""`toolveil policy suggest`: what a policy does to unlabelled traffic, and a draft of a better one."""
