"""The paper's experiment, at a size that can decide its claims. docs/paper.md has the results."""
