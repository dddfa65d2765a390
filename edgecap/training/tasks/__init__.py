"""The models that a recipe's `task` trains in place of a captioner."""
