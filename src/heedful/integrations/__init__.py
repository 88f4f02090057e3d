"""The floor and the probes inside other trainers."""
