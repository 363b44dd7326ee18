"""Test-time alignment: GRPO on one labelled example, then on the test prompts by majority vote."""
