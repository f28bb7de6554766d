"""What is measured against what, and the goal: a module for each subject. `table` orders them."""
