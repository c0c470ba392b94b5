"""What follows from all the declarations together: the order, the jobs, the status, watching and verifying."""
