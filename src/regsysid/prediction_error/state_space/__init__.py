"""The structure behind state-space, process and grey-box models."""
