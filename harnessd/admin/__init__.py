"""Installation and upkeep: what an administrator does with the `harnessd` command."""
