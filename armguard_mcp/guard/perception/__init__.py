"""What a camera's pixels mean. Nothing here is trusted: the agent gets the results, and no check does."""
