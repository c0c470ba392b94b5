"""Running a policy in closed loop, and comparing two such evaluations."""
