"""The `harnessctl` command. It loads only the standard library at start-up."""
