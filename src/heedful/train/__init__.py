"""Objectives as pure functions; one SFT loop and one GRPO loop; sharding and checkpoints."""
