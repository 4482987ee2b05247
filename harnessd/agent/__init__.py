"""The contract between the engine, runtimes, tools and models: Protocols and plain values."""
