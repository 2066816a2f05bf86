# No server is started.
