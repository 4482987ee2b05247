"""The only way out of a sandbox: a proxy that allows downloads from allowed hosts, and the package caches."""
