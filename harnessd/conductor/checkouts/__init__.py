"""Git for turns on a forge: a repository of the agent's own, and the way from it to a pull request.

The conductor runs git only in bare repositories that the agent cannot write to (`git`, `stores`). All that
touches the agent's repository runs in a sandbox (`inside`), and what comes out of it is checked (`vetting`).
"""
