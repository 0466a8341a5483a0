"""What makes the kernel a service: dispatch, jobs, the operator's desk, the workers and the state folder."""
