"""From YAML to a checked deployment, with the plugins that it names."""
