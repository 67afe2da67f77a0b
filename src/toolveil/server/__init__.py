"""The HTTP service. `app.create_app` puts it together; it needs the `server` extra."""
