"""Installing the plugin into the host's profiles and uninstalling it, without Node or pnpm."""
