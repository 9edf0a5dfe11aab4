"""What keeps a training run from a wrong result, and from harming an earlier one."""
