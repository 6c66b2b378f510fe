"""The `fundusflow` command. Each subcommand imports only what it needs, to start quickly."""
