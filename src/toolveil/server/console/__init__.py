"""The web console: server-rendered pages for reviewers and auditors, under `/console`."""

from toolveil.server.console import entrance, overview, queue, trail, trial

# The entrance comes last, since it answers for every address that is no page.
ROUTERS = (queue.router, trail.router, overview.router, trial.router, entrance.router)
