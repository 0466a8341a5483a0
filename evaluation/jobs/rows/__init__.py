"""One module for each job, which gives its `JOB`."""
